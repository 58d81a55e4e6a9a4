"""What holds for every platform's descriptor."""

import subprocess
import sys

import pytest
from msgspec.structs import replace
from pydantic import SecretStr

from laneway.app import platform_for
from laneway.config.platforms import DESCRIPTORS
from laneway.domain.errors import BadCredentialsError
from laneway.platforms.uninstalled import Uninstalled
from laneway.ports import CarriesFiles, Locates


def account_on(platform):
    descriptor = DESCRIPTORS[platform]
    answers = {question.key: "http://127.0.0.1:1" for question in descriptor.questions}
    return descriptor.account(platform=platform, **answers)


@pytest.mark.parametrize("platform", DESCRIPTORS)
def test_init_asks_for_each_required_key_and_hides_each_secret(platform):
    descriptor = DESCRIPTORS[platform]
    fields = descriptor.account.model_fields.items()
    required = {key: f.annotation is SecretStr for key, f in fields if f.is_required()}
    del required["platform"]
    assert {question.key: question.secret for question in descriptor.questions} == required


@pytest.mark.parametrize("platform", DESCRIPTORS)
async def test_an_account_gets_its_own_platforms_adapter_and_makes_no_files_yet(platform, tmp_path):
    adapter = platform_for("home", account_on(platform), tmp_path / "state")
    await adapter.close()
    assert type(adapter).__module__ == f"laneway.platforms.{platform}.adapter"
    assert not (tmp_path / "state").exists()


def test_an_accounts_folder_is_private_and_its_own(tmp_path, monkeypatch):
    account = account_on("telegram")
    monkeypatch.setattr(type(account), "adapter", lambda self, name, folder: folder)
    folder = platform_for("home", account, tmp_path / "state")()
    assert folder == tmp_path / "state/accounts/home"
    assert {path.stat().st_mode & 0o777 for path in (folder, *folder.parents[:2])} == {0o700}


async def test_a_missing_extra_fails_only_when_the_account_connects(tmp_path, monkeypatch):
    monkeypatch.setitem(DESCRIPTORS, "matrix", replace(DESCRIPTORS["matrix"], needs=("absent",)))
    adapter = platform_for("home", account_on("matrix"), tmp_path)
    with pytest.raises(BadCredentialsError, match=r"pip install '\.\[matrix\]'"):
        await adapter.listen(None)


def test_what_is_owed_without_the_extra_is_split_and_kept_as_it_would_be_with_it(tmp_path):
    real, stand_by = (
        platform_for("home", account_on("matrix"), tmp_path),
        Uninstalled(DESCRIPTORS["matrix"]),
    )
    text = "<b> and **bold** " * 3000
    assert stand_by.split(text) == real.split(text)
    # Without these, a waiting file would be dropped, and a direct chat taken for a channel.
    assert isinstance(stand_by, CarriesFiles)
    assert isinstance(stand_by, Locates)


def test_reading_a_config_loads_no_adapter():
    code = "import sys, laneway.config.load; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "nio"} & {*loaded}
    assert not [name for name in loaded if name.endswith(".adapter")]
