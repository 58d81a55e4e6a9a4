"""What a request refers to reaches the agent, through the real gateway process."""

import re
from pathlib import Path

from tests.e2e.rig import Office
from tests.standins.slack import SlackStandIn

PNG = b"\x89PNG\r\n\x1a\n and so on"


async def test_a_screenshot_is_fetched_for_a_question_below_it(office):
    async with office.open():
        files = [("shot.png", "image/png", PNG)]
        top = await office.say("", user=office.bob, mention=False, files=files)
        if (chat := office.standin).platform == "discord":
            chat.open_thread(chat.apps["work"], chat.guild.channels[top.chat], top.id)
        below = {"thread": top.id} if top.answer_thread else {"reply_to": top.id}
        await office.exchange("what is wrong here?", **below)

    (path,) = re.findall("File of an earlier message: (.*)", office.prompts()[0]["text"])
    assert Path(path).read_bytes() == PNG


async def test_a_slack_alerts_details_reach_its_watch_and_a_question_below_it(tmp_path):
    async with SlackStandIn() as slack:
        office, monitor = Office(slack, tmp_path), slack.user(9)
        office.account["allow"].append(monitor)
        watch = {"pattern": "severity: high", "prompt": "Look into it."}
        office.config["bindings"] = [{"account": "work", "chat": office.channel, "watch": watch}]

        async def alert(severity):
            card = {"title": "Disk full", "fields": [{"title": "severity", "value": severity}]}
            as_monitor = {"user": monitor, "is_bot": True, "mention": False}
            return await office.say("New alert", attachments=[card], **as_monitor)

        async with office.open():
            await office.exchange("What broke?", thread=(await alert("low")).id)
            await alert("high")
            await office.answer("severity: high")

    asked, _ = office.prompts()
    assert "Disk full" in asked["text"]
