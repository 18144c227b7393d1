# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A send or a receive between two ranks."""

from __future__ import annotations

import time
from concurrent.futures import CancelledError

import torch.distributed as dist
from torch import Tensor

from ucx_cuda_rc import _native
from ucx_cuda_rc.torch.links import Links
from ucx_cuda_rc.torch.streams import refuse_capture
from ucx_cuda_rc.torch.tensors import dense, gpu_of, plain, travels
from ucx_cuda_rc.torch.tracing import untraced
from ucx_cuda_rc.torch.work import Late, Work

# The shortest and the longest pause between two looks at the group
_FIRST_PAUSE, _LAST_PAUSE = 0.01, 0.25

# For a transfer that has been withdrawn to end, in one way or the other
_WITHDRAWAL_SECONDS = 1.0


@untraced
class Transfer(Work):
    """A send or a receive, whose dtypes and shapes the worker compares."""

    # Why it was withdrawn
    _cause: dist.DistBackendError | None = None

    def __init__(
        self, links: Links, sends: bool, tensors: list[Tensor], rank: int, tag: int
    ) -> None:
        # Autograd does not see changes to these, as with other backends.
        aliases = [plain(tensor).data for tensor in tensors]
        super().__init__(tensors, gpu_of(aliases))
        self._links, self._sends, self._rank = links, sends, rank
        self._what, self._peer = "send" if sends else "recv", links.names[rank]
        refuse_capture(self._what, self._gpu)
        arrays = [tensor if travels(tensor) else dense(tensor) for tensor in aliases]
        self._copies = tuple(
            (tensor, array)
            for tensor, array in zip(aliases, arrays, strict=True)
            if not sends and array is not tensor
        )

        # As in collectives, dimensions of size 1 do not count.
        arrays = [array.squeeze() if 1 in array.shape else array for array in arrays]
        try:
            links.group.check(rank)
            self._request = links.post(sends, rank, arrays, tag)
        except ConnectionError as error:
            raise self._failed(error) from None
        _native.set_last_call(
            f"{self._what} with {self._peer} and the tag {tag} in group {links.name}"
        )

    def _failed(self, cause: Exception) -> dist.DistBackendError:
        return dist.DistBackendError(
            f"ucxrc: {self._what} failed with {self._peer}: {cause}"
        )

    def _give_up(self, cause: dist.DistBackendError) -> bool:
        self._cause = self._cause or cause
        self._request.withdraw()
        self._request.done(_WITHDRAWAL_SECONDS)
        return True

    def _await(self, timeout: float | None) -> bool:
        limit, pause = self._links.timeout if timeout is None else timeout, _FIRST_PAUSE
        deadline = time.monotonic() + limit
        try:
            while not self._request.done(
                max(min(pause, deadline - time.monotonic()), 0)
            ):
                self._links.group.check(self._rank)
                if not limit:
                    return False
                if time.monotonic() > deadline:
                    text = (
                        f"{self._peer} did not answer within the timeout of {limit:g} s"
                    )
                    return self._give_up(Late(f"ucxrc: {self._what} failed as {text}"))
                pause = min(2 * pause, _LAST_PAUSE)
        except ConnectionError as error:
            return self._give_up(self._failed(error))
        except BaseException:
            self._request.withdraw()
            raise
        return True

    def _conclude(self) -> None:
        self._links.forget(self._request)
        if self._cause is not None and not self._request.done():
            raise self._cause
        try:
            self._request.wait(0)
        except ValueError as error:
            raise ValueError(*self._failed(error).args) from None
        except (CancelledError, OSError, RuntimeError) as error:
            raise self._cause or self._failed(self._closing() or error) from None
        if self._copies:
            self._copy_back()

    def _closing(self) -> ConnectionError | None:
        """Return why the group has ended, if it has."""
        try:
            self._links.group.check(self._links.rank)
        except ConnectionError as error:
            return error
        return None

    def source_rank(self) -> int:
        return self._links.rank if self._sends else self._rank

    _source_rank = source_rank
