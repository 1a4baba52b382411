"""Makes text safe to print, as `crates/feedline-cli/src/terminal.rs` does for the native commands."""

import re

#: Matches the login in a URL. A bucket's secret key may hold a slash, but a web URL's password may not.
_LOGIN = re.compile(r'(?i)(https?://)[^\s"/?#]*@|(?<!http)(?<!https)(://)(?:[^\s"/:]*:[^\s"]*|[^\s"/]*)@')
_QUERY = re.compile(r"""(?i)(https?://[^\s"?#]*)[?#][^\s"]*?(?=[:,.')]*(?:[\s"]|$))""")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def shown(line: str) -> str:
    """`line` with its control characters escaped, and without the password or signature of any URL in it."""
    line = _QUERY.sub(r"\1", _LOGIN.sub(r"\1\2", line))
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), line)
