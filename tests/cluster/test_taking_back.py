"""One node hears of an edit or a deletion, and another has the lane."""

import time

from msgspec.structs import replace

from laneway.domain.conversation import Attachment, Deletion
from tests.runtime.rig import until
from tests.runtime.team import attached


async def test_an_edit_and_deletions_reach_the_node_of_the_lane(nodes):
    nodes.agents = {"coder": {}, "helper": {}}
    await nodes.add("a", node={"agents": ["helper"]})
    await nodes.add("b", node={"agents": ["coder"]})
    nodes.room.files["f1"] = b"a key"
    file = Attachment(name="key.pem", media_type="text/plain", size=5, ref="f1")
    root = await nodes.answered("hello")
    leak = await nodes.answered("hunter2", root, attachments=(file,))
    (path,) = attached(nodes.prompts()[-1])
    assert path.is_relative_to(nodes.folder / "b")
    running = await nodes.hold("never", root)
    queued = await nodes.say("do: say old", root)

    inbox = nodes.room.inbox
    await inbox.receive(replace(queued, text="do: say new", edited=True, edited_at=time.time()))
    for message in (leak, running):
        await inbox.deleted(Deletion(message.conversation.chat, message.id))
    await nodes.calm()

    await until(lambda: not path.exists())
    assert nodes.states() == ["answered", "answered", "cancelled", "answered"]
    first, *_, last = nodes.requests("session/prompt")
    assert (last["node"], nodes.texts(root, "answer")[-1]) == ("b", "new")
    assert last["session"] != first["session"]
    assert "hello" in last["text"]
    assert "hunter2" not in last["text"]
    assert nodes.sql("SELECT 1 FROM history WHERE strpos(text || answer, 'hunter2') > 0") == []
