import threading

from tapedeck.model.recording import NotCaptured
from tapedeck.record import capture_queue as module
from tapedeck.record.capture_queue import CaptureQueue


def test_a_taker_that_is_stuck_on_one_batch_does_not_hold_up_the_next():
    backlog, events, first = CaptureQueue(), [NotCaptured("unanswered", str(n)) for n in range(4 * module._BATCH)], []
    taker = threading.Thread(target=lambda: first.extend(backlog.take(5)))
    taker.start()
    for event in events:
        backlog.put(event)
    taker.join()
    assert first
    assert first + backlog.take(0) == events
