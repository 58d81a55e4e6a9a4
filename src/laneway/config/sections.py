"""The tables of laneway.toml that `rules.py` reads, apart from the accounts."""

from pydantic import Field

from laneway import values
from laneway.domain.rules import DmScope, Listen, Threads
from laneway.values import Section


class Sessions(Section):
    dm_scope: DmScope = Field(
        default="per-account-channel-peer", description="Which direct messages share a session."
    )
    threads: Threads = Field(default="shared", description="How a channel's threads share history.")
    history_chars: values.Count = Field(
        default=12000, description="History that a new lane starts with."
    )
    catch_up_chars: values.Count = Field(
        default=1500, description="Digest of other threads' news on a later turn; 0 for none."
    )
    idle_after: values.LongPeriod = Field(
        default=72 * 3600, description="A lane this idle gives up its agent context. History stays."
    )
    keep_for: values.Retention | None = Field(
        default=None, description="Delete what was said this long ago. Unset, it is kept."
    )
    share_main: bool = Field(
        default=False, description='Let several people share the "main" session.'
    )


class Watch(Section):
    mentions: values.Ids = Field(default=(), description="Ids, handles or [people] names.")
    pattern: values.Pattern | None = Field(default=None, description="A regular expression.")
    agent: values.Id | None = Field(default=None, description="Unset, the chat's own agent.")
    prompt: values.Id = Field(
        default="Help with this message if you can. If you can't, answer exactly NO_REPLY.",
        description="What the agent is asked to do with the message.",
    )


class Binding(Section):
    platform: values.Id | None = Field(default=None, description="Selects a platform.")
    account: values.Id | None = Field(default=None, description="Selects an account.")
    chat: values.Id | None = Field(
        default=None, description="Selects a chat, or a category of chats."
    )
    thread: values.Id | None = Field(default=None, description="Selects a thread of that chat.")
    peer: values.Id | None = Field(
        default=None, description="Selects one person's direct messages."
    )
    agents: values.Ids | None = Field(default=None, description="The agents that answer.")
    on_call: values.Ids | None = Field(
        default=None, description="More agents that may be asked for."
    )
    projects: values.Ids | None = Field(
        default=None, description="The projects on offer. The first is the default here."
    )
    threads: Threads | None = Field(default=None, description="Replaces the account's threads.")
    listen: Listen | None = Field(
        default=None, description='"all" also hears unaddressed messages.'
    )
    split: values.DailyOrPause | None = Field(
        default=None, description='Start a new session "daily", or after a pause this long.'
    )
    timezone: values.TimeZone | None = Field(
        default=None, description="Whose midnight a daily split uses."
    )
    watch: Watch | None = Field(default=None, description="Starts a turn on certain messages.")
    allow: values.Ids | None = Field(default=None, description="Replaces the account's allow.")
    admins: values.Ids = Field(default=(), description="Adds to the account's admins.")
