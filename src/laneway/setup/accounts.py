"""One account, checked against its platform."""

from laneway.domain.findings import Finding
from laneway.ports import ChecksItself, Platform
from laneway.setup.diagnosis import FAILURES, diagnose


async def check_account(platform: Platform, label: str) -> list[Finding]:
    """It closes the adapter."""
    findings = []
    try:
        if isinstance(platform, ChecksItself):
            async for finding in platform.checkup():
                findings.append(finding)
    except FAILURES as error:
        findings.append(diagnose(error, label))
    finally:
        await platform.close()
    return findings
