"""What each platform's chat shows of a long answer, and after it has refused the bot."""

from tests.runtime.rig import until
from tests.standins.base import Fault


def keep_out(office, out):
    """Each stand-in refuses in its platform's own words. Telegram's does so for two calls."""
    standin = office.standin
    if standin.platform == "slack":
        standin.chats[office.channel].without = {"work"} if out else set()
    elif standin.platform == "discord":
        standin.guild.channels[office.channel].denied = {"view"} if out else set()
    elif out:
        standin.faults.extend([Fault("gone")] * 2)


async def test_a_long_answer_is_held_while_the_bot_is_out_and_then_comes_as_a_file(office):
    async with office.open(progress="quiet"):
        await office.say(f"do: wait {office.gate} ; sh seq 100001 106000")
        await until(office.prompts, 30)
        keep_out(office, True)
        office.gate.touch()
        await until(lambda: "are held until" in office.served.whole_log)
        keep_out(office, False)
        await office.answer("That is only the opening")
        opening, file, _ = office.standin.posts
        assert opening.text.startswith("100001\n100002")
        assert file.file[0] == "answer.md"
        assert file.file[1].split() == [b"%d" % n for n in range(100001, 106001)]
