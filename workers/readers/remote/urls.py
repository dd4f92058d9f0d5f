"""What is made of a URL. It may hold secrets, so nothing but a request ever has it whole."""

import hashlib
import re
from urllib.parse import quote, urlsplit

# The parameters with which S3, CloudFront, Google and Azure sign a URL.
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id"
    r"|sig|s[eprtv]|spr|sip|sk[oest]?(id)?|skv",
    re.IGNORECASE,
)
# These may be all that tells two files apart, unless the path names one.
_TOKEN = re.compile(r"((access|auth|api)[-_]?)?token|api[-_]?key", re.IGNORECASE)
_NAMES_A_FILE = re.compile(
    r"\.([ms]?cool|hic|bw|bigwig|2bit|fa|fasta|fna)(\.gz)?(\.fai|\.gzi)?$", re.IGNORECASE
)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_SENDABLE = "".join(map(chr, range(0x21, 0x7F)))


def identity_of(url: str) -> str:
    """The same for a URL however it is signed. What remains of its query is only a digest."""
    if url.startswith("s3://"):
        return url
    parts = urlsplit(url)
    ignored = (_SIGNING, _TOKEN) if _NAMES_A_FILE.search(parts.path) else (_SIGNING,)
    query = "&".join(
        parameter
        for parameter in parts.query.split("&")
        if not any(names.fullmatch(parameter.partition("=")[0]) for names in ignored)
    )
    digest = hashlib.sha256(query.encode(errors="surrogatepass")).hexdigest()[:32]
    place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return f"{place}?{digest}" if query else place


def split_as_sent(url: str) -> tuple[str, str]:
    """The scheme and host, and the rest. Only what a request cannot carry is encoded."""
    parts = urlsplit(url)
    rest = f"{parts.path}?{parts.query}" if parts.query else parts.path
    sendable = quote(_LONE_PERCENT.sub("%25", rest), _SENDABLE, errors="surrogateescape")
    return f"{parts.scheme}://{parts.netloc}", sendable


def beside(url: str, suffix: str) -> str:
    """The URL of the file whose name is longer by `suffix`."""
    path, mark, query = url.partition("#")[0].partition("?")
    return f"{path}{suffix}{mark}{query}"
