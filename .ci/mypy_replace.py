"""Has mypy check the fields given to `msgspec.structs.replace`, as it does for a dataclass's."""

from mypy.plugin import Plugin
from mypy.plugins.dataclasses import replace_function_sig_callback


class CheckedReplace(Plugin):
    def get_function_signature_hook(self, fullname):
        return replace_function_sig_callback if fullname == "msgspec.structs.replace" else None


def plugin(_version):
    return CheckedReplace
