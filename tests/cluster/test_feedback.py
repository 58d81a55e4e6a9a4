"""Every node polls, and each piece of feedback arrives once."""

from laneway.runtime.publishing import feedback
from tests.runtime.publishing import hosted, proposed
from tests.runtime.rig import until


async def test_feedback_arrives_once_also_after_the_lanes_node_has_died(nodes, monkeypatch):
    monkeypatch.setattr(feedback, "_LONGEST_SLEEP", 0.05)
    async with hosted(nodes.folder) as github:
        nodes.settings = github.settings
        for name in "abc":
            await nodes.add(name)
        nodes.settle = lambda *_: nodes.calm()
        thread = await proposed(nodes)
        (node,) = nodes.ran_on(thread)

        def rounds():
            return [p for p in nodes.requests("session/prompt") if "on their behalf" in p["text"]]

        async def reviewed(text):
            github.review("writer", "CHANGES_REQUESTED", text)
            await until(lambda: rounds() and text in rounds()[-1]["text"], 40)
            before = len(github.requests)
            await until(lambda: len(github.requests) > before + 20)
            await nodes.calm()

        await reviewed("First thoughts")
        assert [prompt["node"] for prompt in rounds()] == [node]
        await nodes.crash(node)
        await reviewed("Second thoughts")
        assert len(rounds()) == 2
        assert "".join(nodes.texts(thread, "notice")).count("asked for changes") == 2

        # The new node's clone lacks the pushed commit, which it must not overwrite.
        head = github.tip("ann/fix-login")
        await nodes.ask("do: sh git commit -q --allow-empty -m More", thread)
        assert "Merge them first" in await nodes.reply_to("!pr", thread)
        assert github.tip("ann/fix-login") == head
