"""The dispatcher core, with no threads and no clock."""

from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from opticnerve.cloud import backlog
from opticnerve.cloud.backlog import ServiceClass
from opticnerve.cloud.dispatcher import Dispatcher, is_batchable


def add(dispatcher, image, priority=0, alone=False):
    return dispatcher.add(image, 1, ServiceClass(priority), 0, "ward1", alone)


def test_only_segmented_images_for_the_risk_model_are_batchable():
    assert is_batchable("risk", segmented=True)
    assert not is_batchable("risk", segmented=False)
    assert not is_batchable("risk", segmented=True, explain=True)
    assert not is_batchable("capt-dr", segmented=True)


def test_idle_workers_start_at_once_and_later_images_are_batched_by_priority():
    dispatcher = Dispatcher(2, lambda _: False)
    assert [add(dispatcher, image, 90) for image in "abcde"] == [(["a"], []), (["b"], []), *[([], [])] * 3]
    add(dispatcher, "urgent", 10)
    assert [dispatcher.finish_batch(2) for _ in range(4)] == [["urgent"], ["c", "d"], ["e"], []]
    assert dispatcher.busy
    assert dispatcher.finish_batch(2) == []
    assert not dispatcher.busy


def test_a_worker_skips_a_batch_that_was_wholly_abandoned():
    dispatcher = Dispatcher(1, lambda image: image in "bcd")
    for image in "abcde":
        add(dispatcher, image)
    assert dispatcher.finish_batch(2) == ["e"]


def test_a_full_backlog_sheds_its_least_urgent_image_even_if_that_is_the_new_one(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_IMAGES", 1)
    dispatcher = Dispatcher(1, lambda _: False)
    add(dispatcher, "served")
    add(dispatcher, "routine", 50)
    assert add(dispatcher, "bulk", 90) == ([], ["bulk"])
    assert add(dispatcher, "urgent", 10) == ([], ["routine"])


ARRIVALS = st.fixed_dictionaries({"priority": st.integers(0, 1), "alone": st.booleans(), "abandoned": st.booleans()})


@given(st.lists(ARRIVALS | st.just("finish"), min_size=10, max_size=40), st.integers(1, 3), st.integers(1, 4))
def test_each_image_is_served_shed_or_abandoned_once_and_no_worker_idles_while_one_waits(history, workers, largest):
    arrivals = {image: event for image, event in enumerate(history) if event != "finish"}
    abandoned = set()
    dispatcher = Dispatcher(workers, abandoned.__contains__)
    running = 0
    handled = []
    for now, event in enumerate(history + ["finish"] * len(history)):
        batch = []
        if event != "finish":
            with patch.object(backlog, "MAX_IMAGES", 5):
                batch, shed = dispatcher.add(now, 1, ServiceClass(event["priority"]), now, "ward1", event["alone"])
            handled += shed
            if event["abandoned"] and not batch:
                abandoned.add(now)
        elif running:
            running -= 1
            batch = dispatcher.finish_batch(largest)
        if batch:
            running += 1
            handled += batch
            assert len(batch) <= largest
            assert len({arrivals[image]["priority"] for image in batch}) == 1
            assert len(batch) == 1 or not any(arrivals[image]["alone"] for image in batch)
            assert abandoned.isdisjoint(batch)
        assert dispatcher.idle_workers == workers - running >= 0
        assert len(dispatcher.backlog) <= (5 if running == workers else 0)
    assert len(handled) == len(set(handled))
    assert {*handled, *abandoned} == set(arrivals)
    assert not dispatcher.busy
