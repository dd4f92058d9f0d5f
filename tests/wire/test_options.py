"""The options that HTTP and Python share."""

from hicserve._wire.options import OptionArguments, Options


def test_typed_keyword_arguments_match_the_options():
    assert set(OptionArguments.__annotations__) == set(Options.model_fields)
