"""One account, checked against its platform."""

from laneway.app import platform_for
from laneway.config.schema import AnyAccount
from laneway.domain.errors import BadCredentialsError, PlatformError, RateLimitedError
from laneway.domain.findings import Finding
from laneway.ports import ChecksItself

_CHECK_THE_NETWORK = "Check the network, any proxy, and the account's api_url."


async def check_account(name: str, account: AnyAccount) -> list[Finding]:
    findings, platform = [], platform_for(name, account)
    try:
        if isinstance(platform, ChecksItself):
            async for finding in platform.checkup():
                findings.append(finding)
    except BadCredentialsError as error:
        findings.append(Finding("problem", "a token was refused", str(error)))
    except RateLimitedError as error:
        findings.append(Finding("warning", f"not checked: {error}", "Try again after that."))
    except PlatformError as error:
        findings.append(Finding("problem", str(error), _CHECK_THE_NETWORK))
    except (LookupError, TypeError, AttributeError):
        text = f"what answered is not {account.platform.title()}"
        findings.append(Finding("problem", text, _CHECK_THE_NETWORK))
    finally:
        await platform.close()
    return findings
