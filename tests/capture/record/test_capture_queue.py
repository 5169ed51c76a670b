import threading

from tapedeck.capture.record.capture_queue import _BATCH_SIZE, CaptureQueue
from tapedeck.model.capture_events import NotCaptured


def test_a_taker_that_is_stuck_on_one_batch_does_not_hold_up_the_next():
    queue, events, first = CaptureQueue(), [NotCaptured("unanswered", str(n)) for n in range(4 * _BATCH_SIZE)], []
    taker = threading.Thread(target=lambda: first.extend(queue.take(5)))
    taker.start()
    for event in events:
        queue.put(event)
    taker.join()
    assert first
    assert first + queue.take(0) == events
