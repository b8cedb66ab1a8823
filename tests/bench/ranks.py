"""The samples a second that all the ranks of a job train, with one thread each. It takes the harness's arguments."""

import time

import harness
import mindspore as ms
from mindspore import communication, nn
from with_mindspore import build

communication.init()
ms.set_context(runtime_num_threads=1, device_target=harness.DEVICE.upper())
ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL, gradients_mean=True)
ranks, batch = communication.get_group_size(), [ms.Tensor(array) for array in harness.inputs()]
step = build(nn.DistributedGradReducer if ranks > 1 else None)
step = ms.jit(step) if harness.MODE == "graph" else step

times = []
for _ in range(41):
    start = time.perf_counter()
    step(*batch).item()
    times.append(time.perf_counter() - start)
if communication.get_rank() == 0:
    print(f"{ranks} ranks: {ranks * len(batch[0]) / sorted(times)[len(times) // 2]:.1f} samples a second")
