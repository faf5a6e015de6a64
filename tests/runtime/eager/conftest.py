from tests.runtime.eager.support import nothing_is_left_behind

__all__ = ["nothing_is_left_behind"]
