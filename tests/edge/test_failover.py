"""The failover core, with no network and no clock."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from opticnerve.edge.failover import Failover, Send, Withdraw

CLOUDS = 3


def connected(clouds=2):
    failover = Failover(clouds, random.Random(0))
    for cloud in range(clouds):
        failover.set_health(cloud, True)
    return failover


def break_stream(failover, cloud):
    failover.close_stream(cloud)
    return failover.set_health(cloud, False)


def test_a_request_waits_for_a_preferred_cloud_that_is_still_starting():
    failover = Failover(2, random.Random(0))
    assert failover.submit(1) == []
    assert failover.set_health(1, True) == []
    assert failover.set_health(0, False) == [Send(1, 1)]


def test_requests_fail_over_oldest_first_and_only_new_ones_fail_back():
    failover = connected()
    assert failover.submit(9) + failover.submit(2) == [Send(0, 9), Send(0, 2)]
    assert break_stream(failover, 0) == [Send(1, 9), Send(1, 2)]
    assert failover.set_health(0, True) == []
    assert failover.submit(3) == [Send(0, 3)]


def test_a_request_is_sent_again_on_a_new_stream_but_not_on_one_that_was_only_silent():
    failover = connected(1)
    failover.submit(1)
    assert failover.set_health(0, False) + failover.set_health(0, True) == []
    break_stream(failover, 0)
    assert failover.set_health(0, True) == [Send(0, 1)]


def test_a_shed_request_backs_off_exponentially_and_no_failover_cuts_that_short():
    failover = connected()
    failover.submit(1)
    for expected in (1, 2, 4, 8, 16, 32, 60, 60):
        failover.release(0, 1)
        assert 0.75 * expected <= failover.back_off(1) <= 1.25 * expected
        assert break_stream(failover, 0) + failover.set_health(0, True) == []
        assert failover.retry(1) == [Send(0, 1)]


def test_a_withdrawal_is_repeated_on_each_new_stream_until_it_is_confirmed():
    failover = connected()
    failover.submit(1)
    break_stream(failover, 0)
    assert failover.accept_answer(1, 1) == {0}
    assert failover.withdraw({0}, 1) == [Withdraw(0, 1)]
    assert failover.idle
    assert failover.set_health(0, True) == []
    assert not failover.idle
    break_stream(failover, 0)
    assert failover.set_health(0, True) == [Withdraw(0, 1)]
    assert failover.confirm_withdrawal(0, 1)
    assert failover.idle


def test_a_retracted_request_is_withdrawn_everywhere_and_never_sent_again():
    failover = connected()
    failover.submit(1)
    assert failover.retract(1) == [Withdraw(0, 1), Withdraw(1, 1)]
    assert break_stream(failover, 0) + failover.retry(1) == []
    assert [failover.confirm_withdrawal(cloud, 1) for cloud in (1, 0, 0)] == [False, True, False]


def test_after_a_restart_any_cloud_may_have_a_request_and_an_owner_keeps_its_record():
    failover = Failover(2, random.Random(0))
    failover.restore_request(1)
    failover.restore_withdrawal(2, owner=0)
    assert failover.set_health(0, True) == [Send(0, 1)]
    assert failover.set_health(1, True) == [Withdraw(1, 2)]
    assert failover.accept_answer(0, 1) == {1}


class ModelNetwork:
    """Drives the core as the real client does, against clouds that handle each stream's commands in order."""

    def __init__(self):
        self.failover = connected(CLOUDS)
        self.healthy = [True] * CLOUDS
        self.streams = [[] for _ in range(CLOUDS)]
        self.records = set()  # Each is a cloud and a request.
        self.submitted = 0
        self.answered_by = {}
        self.retracted = set()

    def execute(self, commands):
        for command in commands:
            assert command not in self.streams[command.cloud]
            if isinstance(command, Send):
                assert command.cloud == self.healthy.index(True)
                assert command.request not in {*self.answered_by, *self.retracted, *self.failover.backing_off}
            self.streams[command.cloud].append(command)

    def set_health(self, cloud, healthy):
        self.healthy[cloud] = healthy
        self.execute(self.failover.set_health(cloud, healthy))

    def submit(self, _):
        self.submitted += 1
        self.execute(self.failover.submit(self.submitted))

    def retract(self, _):
        if self.submitted:
            self.retracted.add(self.submitted)
            self.execute(self.failover.retract(self.submitted))

    def fall_silent(self, cloud):
        self.set_health(cloud, False)

    def recover(self, cloud):
        self.set_health(cloud, True)

    def disconnect(self, cloud):
        """Lose a stream after its cloud has recorded every upload, but before any reply or withdrawal gets through."""
        self.records |= {(cloud, command.request) for command in self.streams[cloud] if isinstance(command, Send)}
        self.streams[cloud].clear()
        self.failover.close_stream(cloud)
        self.set_health(cloud, False)

    def reply(self, cloud, shed=False):
        if not self.streams[cloud]:
            return
        command = self.streams[cloud].pop(0)
        request = command.request
        if isinstance(command, Withdraw):
            self.records.discard((cloud, request))
            self.failover.confirm_withdrawal(cloud, request)
            return
        self.failover.release(cloud, request)
        if not shed:
            self.records.add((cloud, request))
        if not self.failover.is_unanswered(request):
            return
        if shed:
            self.failover.back_off(request)
            return
        assert request not in self.answered_by
        self.answered_by[request] = cloud
        if others := self.failover.accept_answer(cloud, request):
            self.execute(self.failover.withdraw(others, request))

    def shed(self, cloud):
        self.reply(cloud, shed=True)

    def end_backoffs(self, _):
        for request in sorted(self.failover.backing_off):
            self.execute(self.failover.retry(request))


ACTIONS = ["submit", "retract", "fall_silent", "recover", "disconnect", "reply", "shed", "end_backoffs"]


@settings(max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, CLOUDS - 1)), min_size=15, max_size=40))
def test_whatever_fails_each_request_ends_with_one_record_at_the_cloud_that_answered_it(history):
    network = ModelNetwork()
    for action, cloud in history:
        getattr(network, action)(cloud)
    for cloud in range(CLOUDS):
        network.recover(cloud)
    network.end_backoffs(None)
    while any(network.streams):
        for cloud in range(CLOUDS):
            network.reply(cloud)
    kept = set(range(1, network.submitted + 1)) - network.retracted
    assert network.records == {(network.answered_by[request], request) for request in kept}
    assert network.failover.idle
