from laneway.runtime.turns import prompting
from tests.runtime.rig import Rig


async def test_a_node_that_wakes_without_its_lease_prompts_no_agent(
    tmp_path, postgres, monkeypatch
):
    rig, compose = Rig(tmp_path, postgres.new_database()), prompting.compose_prompt

    def compose_after_a_freeze(*arguments):
        rig.gateway.coordination._lease._trusted_until = 0
        return compose(*arguments)

    monkeypatch.setattr(prompting, "compose_prompt", compose_after_a_freeze)
    await rig.start()
    try:
        await rig.ask("hello")
        assert rig.gateway.coordination.lost.is_set()
    finally:
        await rig.stop()
    assert rig.prompts() == []
