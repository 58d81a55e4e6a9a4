"""One account, checked against its platform."""

from laneway.app import platform_for
from laneway.cli.doctor.diagnosis import FAILURES, diagnose
from laneway.config.platforms import LABELS
from laneway.config.schema import Config
from laneway.domain.findings import Finding
from laneway.ports import ChecksItself


async def check_account(config: Config, name: str) -> list[Finding]:
    account = config.accounts[name]
    findings, platform = [], platform_for(name, account, config.state_dir)
    try:
        if isinstance(platform, ChecksItself):
            async for finding in platform.checkup():
                findings.append(finding)
    except FAILURES as error:
        findings.append(diagnose(error, LABELS[account.platform]))
    finally:
        await platform.close()
    return findings
