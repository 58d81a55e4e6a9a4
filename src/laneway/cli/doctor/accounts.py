"""One account, checked against its platform."""

from laneway.app import platform_for
from laneway.config.platforms import LABELS
from laneway.config.schema import Config
from laneway.domain.errors import BadCredentialsError, PlatformError, RateLimitedError
from laneway.domain.findings import Finding
from laneway.ports import ChecksItself

_CHECK_THE_NETWORK = "Check the network, any proxy, and the account's api_url."


async def check_account(config: Config, name: str) -> list[Finding]:
    account = config.accounts[name]
    findings, platform = [], platform_for(name, account, config.state_dir)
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
        text = f"what answered is not {LABELS[account.platform]}"
        findings.append(Finding("problem", text, _CHECK_THE_NETWORK))
    finally:
        await platform.close()
    return findings
