from hypothesis import given, settings
from hypothesis import strategies as st

from laneway.domain.fairness import FairQueue, SlotLine

thorough = settings(max_examples=150)


@thorough
@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=20))
def test_a_fair_queue_goes_round_and_knows_each_place_in_line(groups):
    queue = FairQueue()
    for item, group in enumerate(groups):
        queue.add(group, item)
    places = {item: queue.ahead_of(group, item) for item, group in enumerate(groups)}
    order = [queue.pop() for _ in groups]
    assert order == sorted(places, key=places.get)
    assert {groups[item] for item in order[: len(set(groups))]} == set(groups)


@thorough
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xyz")), max_size=15))
def test_everyone_gets_a_slot_however_fast_a_flood_refills_the_line(parties):
    line, waiting = SlotLine(), {(*party, number) for number, party in enumerate(parties)}
    for item in sorted(waiting):
        line.add(*item[:2], item)
    for number in range(100, 100 + 2 * len(parties) + 1):
        session = "abcd"[number % 4]
        line.add(session, "flooder", (session, "flooder", number))
        served = line.pop()
        line.send_back(*served[:2])
        waiting.discard(served)
    assert not waiting
