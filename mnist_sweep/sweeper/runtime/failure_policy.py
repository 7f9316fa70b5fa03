"""Decides when failures make it pointless to continue a sweep."""

from dataclasses import dataclass

from mnist_sweep.spec.state import Status

MAX_FAILURES_WITHOUT_SUCCESS = 6


@dataclass
class FailurePolicy:
    max_failure_rate: float | None
    failed_count: int = 0
    ended_count: int = 0
    has_success: bool = False  # whether any trial has trained an epoch, in this run or before

    def record_status(self, status: Status) -> None:
        self.has_success |= status != "failed"
        self.failed_count += status == "failed"
        self.ended_count += status != "pending"

    def get_abort_reason(self) -> str | None:
        rate = self.max_failure_rate
        if rate is not None and self.failed_count > rate * self.ended_count:
            return (
                f"Stopping: {self.failed_count} of {self.ended_count} trials have failed, "
                f"which exceeds hydra.sweeper.max_failure_rate={rate:g}."
            )
        if self.failed_count >= MAX_FAILURES_WITHOUT_SUCCESS and not self.has_success:
            return f"Stopping early, since the first {self.failed_count} trials have all failed."
        return None
