"""Matrix's config and setup."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from laneway import values
from laneway.platforms.descriptor import Account, Descriptor, Question, SignIn
from laneway.platforms.matrix import ids
from laneway.ports import Platform


class MatrixAccount(Account):
    platform: Literal["matrix"]
    api_url: values.WebUrl = Field(description="The homeserver's address.")
    token: values.Token = Field(description="An access token that nothing else uses.")

    def adapter(self, name: str, folder: Callable[[], Path]) -> Platform:
        from laneway.platforms.matrix.adapter import Matrix

        token = self.token.get_secret_value()
        return Matrix(name, token=token, api_url=self.api_url, folder=folder)


async def _log_in(answers: Mapping[str, str]) -> Mapping[str, str]:
    from laneway.platforms.matrix.api import log_in

    return {"token": await log_in(answers["api_url"], answers["user"], answers["password"])}


DESCRIPTOR = Descriptor(
    label="Matrix",
    account=MatrixAccount,
    guide=(
        "Register a user for the bot on your homeserver. Then give its password, or a token that "
        "nothing else uses. One copied from Element won't do: Element holds its encryption keys."
    ),
    questions=(
        Question("api_url", "MATRIX_HOMESERVER", secret=False),
        Question("token", "MATRIX_ACCESS_TOKEN"),
    ),
    sign_in=SignIn(
        gives="token",
        questions=(
            Question("user", "MATRIX_USER_ID", secret=False),
            Question("password", "MATRIX_PASSWORD"),
        ),
        run=_log_in,
    ),
    sender_id=r"@[^:\s]+:\S+",
    chat_id=r"!\S+",
    thread_id=r"\$\S+",
    chat_alias=r"#[^:\s]+:\S+",
    chat_example="!room:example.org",
    link=ids.link,
    split_ids=ids.split_ids,
    fixes={
        "find the chat": "Check the room's id or alias. Element shows both in the room's settings.",
        "post": "Check the thread's id, and the bot's power level in the room's settings.",
    },
    extra="matrix",
    needs=("nio", "peewee", "vodozemac"),
)
