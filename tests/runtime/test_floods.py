import pytest

from laneway.domain.posts import Rate
from tests.runtime.rig import until


@pytest.mark.parametrize("chats", [["C1"] * 8, [f"C{n}" for n in range(8)]], ids=["one", "many"])
async def test_one_persons_flood_takes_no_slot_from_a_colleague(rig, chats):
    await rig.start(turns={"max_concurrent": 1})
    await rig.hold("first")
    flood = [await rig.say("flood", chat=chat) for chat in chats]
    await rig.say("colleague", by="bob")
    rig.release("first")
    await rig.settle(*flood)
    assert rig.prompts()[1].endswith("colleague")


async def test_one_persons_answers_leave_a_colleague_a_share_of_the_chats_rate(rig):
    await rig.start(turns={"progress": "quiet"})
    rig.room.rate = Rate("", per_second=2, burst=1)
    for _ in range(40):
        await rig.say("!whoami")
    colleague = await rig.say("!whoami", by="bob")
    await until(lambda: rig.texts(colleague))
    assert len(rig.room.sent) < 15
    await rig.stop(crash=True)


async def test_a_full_queue_is_refused_at_once_and_only_for_its_lane_or_person(rig):
    await rig.start(limits={"lane_queue": 2, "person_queue": 3})
    root = await rig.hold("first")
    await rig.say("second", root)
    await rig.say("third", root, by="bob")
    await until(lambda: "limit of 2 waiting messages" in "".join(rig.texts(root)))
    await rig.hold("elsewhere")
    assert "limit of 3 waiting messages" in await rig.reply_to("fourth")
    assert await rig.reply_to("hi", by="bob") == "echo: hi"
    await rig.ask("!stop", root)
    assert await rig.reply_to("again") == "echo: again"
