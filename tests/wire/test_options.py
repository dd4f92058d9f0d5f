"""The options that HTTP and Python share."""

from hicserve._wire.options import OptionArguments, Options


def test_typed_keyword_arguments_match_the_options():
    # In Python, a sample that is merged carries its own definition.
    assert set(OptionArguments.__annotations__) == set(Options.model_fields) - {"merged"}
