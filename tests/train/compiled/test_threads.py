"""Sharing a stage's tasks among threads."""

import threading

import pytest

from mnist_sweep.train.engines.compiled.threads import ThreadTeam


def test_tasks_run_concurrently():
    barrier = threading.Barrier(3, timeout=30)
    ThreadTeam(3).run_tasks([[barrier.wait]] * 3)
    assert not barrier.broken


def test_the_caller_does_not_wait_for_threads_that_have_not_started_a_task():
    team, release, thread_ids = ThreadTeam(2), threading.Event(), []
    blockers = [team._pool.submit(release.wait, 30) for _ in range(team.size)]
    team.run_tasks([[lambda: thread_ids.append(threading.get_ident())]] * 5)
    assert not any(blocker.done() for blocker in blockers)
    release.set()
    assert thread_ids == [threading.get_ident()] * 5


def test_an_error_in_a_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        ThreadTeam(2).run_tasks([[lambda: None], [lambda: 1 / 0]])
