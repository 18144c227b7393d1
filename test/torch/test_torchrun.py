# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The command `ucx-cuda-rc torchrun`, and what it changes in each rank."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

from ucx_cuda_rc import cli

COMMAND = [sys.executable, "-m", "ucx_cuda_rc", "torchrun"]
LOCAL = ["--standalone", "--local-addr=127.0.0.1"]


def call(*command, **options):
    return subprocess.run(
        command, capture_output=True, text=True, check=False, timeout=240, **options
    )


def in_rank(script, before=""):
    """Run a script as the last of four ranks would, on a machine with two GPUs."""
    prologue = """
        import torch
        torch.cuda._device_count_nvml = lambda: 2
    """
    path = [os.path.dirname(cli.__file__), *filter(None, [os.getenv("PYTHONPATH")])]
    variables = {"PYTHONPATH": os.pathsep.join(path), "LOCAL_WORLD_SIZE": "4"}
    # With a real GPU, PyTorch would start CUDA and miss the second one.
    variables["CUDA_VISIBLE_DEVICES"] = ""
    script = "".join(map(textwrap.dedent, (before, prologue, script)))
    result = call(sys.executable, "-c", script, env=os.environ | variables)
    assert result.returncode == 0, result.stderr


# On the CPU, the other programs' frameworks choose gloo.
@pytest.mark.parametrize("program", ["ddp", "fsdp2_tp"])
def test_an_unchanged_program_has_the_loss_of_one_process(program):
    check = Path(__file__).parent / "unchanged/check.py"
    ranks = 4 if torch.cuda.is_available() else 2
    result = call(sys.executable, check, f"--ranks={ranks}", program)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("stands in for NCCL") == 1


def test_each_way_to_ask_for_nccl_gets_ucxrc():
    in_rank("""
        import torch.distributed as dist

        def names(group):
            return [group._get_backend(torch.device(d)).name() for d in ("cpu", "cuda")]

        def join(backend, **options):
            dist.init_process_group(
                backend, store=dist.HashStore(), rank=0, world_size=1, **options
            )

        options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
        join("NCCL", pg_options=options, device_id=torch.device("cuda:3"))
        for group in dist.group.WORLD, dist.new_group([0], pg_options=options):
            assert names(group) == ["ucxrc", "ucxrc"]
            assert dist.get_backend(group) == "nccl"
        assert names(dist.new_group(backend="gloo")) == ["gloo", "gloo"]
        dist.destroy_process_group()

        join("cuda:nccl,cpu:gloo")
        assert names(dist.group.WORLD) == names(dist.new_group()) == ["gloo", "ucxrc"]
        dist.destroy_process_group()

        join(None, device_id=3)
        assert names(dist.group.WORLD) == ["ucxrc", "ucxrc"]
        dist.destroy_process_group()

        join("gloo")
        assert names(dist.group.WORLD) == ["gloo", "gloo"]
        assert names(dist.new_group(backend="nccl")) == ["ucxrc", "ucxrc"]
        dist.destroy_process_group()
    """)


def test_objects_travel_at_the_highest_debug_level():
    in_rank("""
        import torch.distributed as dist

        dist.set_debug_level(dist.DebugLevel.DETAIL)
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        objects = [None]
        dist.all_gather_object(objects, "mine")
        assert objects == ["mine"]

        # It is resized if another rank's is longer.
        c10d = dist.distributed_c10d
        c10d._object_to_tensor("mine", "cpu", None)[0].resize_(1000)
    """)


def test_each_way_to_name_a_device_gets_a_real_gpu():
    in_rank("""
        import threading
        from unittest import mock

        assert torch.cuda.device_count() == torch.accelerator.device_count() == 4
        assert torch.cuda.random.device_count() == 2
        assert [torch.device("cuda", i).index for i in range(5)] == [0, 1, 0, 1, 4]
        assert torch.device("cpu", 3).index == 3

        with mock.patch("torch._C._cuda_setDevice") as set_device:
            for name in 3, "cuda:3":
                torch.cuda.set_device(name)
        assert set_device.call_args_list == [mock.call(1)] * 2
        assert torch.cuda.device(3).idx == 1
        assert torch.nn.parallel.distributed._get_device_index(3) == 1
        group = mock.Mock()
        torch.distributed.barrier(group, device_ids=[3])
        assert group.barrier.call_args.kwargs["opts"].device_ids == [1]

        # A subclass sees a call after the mode, as the operator would.
        class Spy(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args, kwargs=None):
                return *args[1:], *(kwargs or {}).values(), torch.cuda.device_count()

        spy, real = torch.ones(1).as_subclass(Spy), torch.device("cuda", 1)
        assert spy.to(3) == spy.cuda(3) == spy.cuda(device=3) == (1, 2)
        assert spy.to("cuda:3") == torch.ones_like(spy, device="cuda:3") == (real, 2)
        assert spy.to(torch.half) == (torch.half, 2)

        seen = []
        def look(*_):
            seen.append(torch.device("cuda:3"))

        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        leaf = torch.ones(1, requires_grad=True)
        leaf.register_hook(look)
        leaf.sum().backward()
        with torch.device("meta"):
            look()
            assert torch.ones(1).is_meta
        assert seen == [real] * 3
    """)


def test_fsdp2_translates_the_programs_calls_and_not_its_own():
    in_rank("""
        import torch.distributed as dist
        from torch.distributed.fsdp import fully_shard

        from ucx_cuda_rc.cli.rank_devices import _RealDevices

        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
        for module in *model, model:
            fully_shard(module, mesh=dist.init_device_mesh("cpu", (1,)))

        seen, called, translate = [], set(), _RealDevices.__torch_function__
        def look(*_):
            seen.append(torch.device("cuda:3").index)
        def note(mode, func, *rest):
            called.add(func)
            return translate(mode, func, *rest)

        model[1].register_forward_pre_hook(look)
        output = model(torch.ones(4))
        output.register_hook(look)
        output.sum().backward()
        look()
        assert seen == [1, 1, 1]

        _RealDevices.__torch_function__ = note
        model(torch.ones(4)).sum().backward()
        assert torch.nn.functional.linear in called
        assert torch.Tensor.untyped_storage not in called
    """)


def test_an_import_hook_may_ask_all_the_others():
    hook = """
        import sys

        class Hook:
            def find_spec(self, *arguments):
                others = (each for each in sys.meta_path if each is not self)
                specs = (each.find_spec(*arguments) for each in others)
                return next(filter(None, specs), None)

        sys.meta_path.insert(0, Hook())
    """
    script = """
        import torch.distributed.fsdp
        assert torch.device("cuda:3").index == 1
    """
    in_rank(script, before=hook)


def test_a_compiled_function_gets_a_real_gpu_without_a_graph_break():
    in_rank("""
        def backend(graph, _inputs):
            return lambda _: [graph.code]

        code = torch.compile(lambda x: x.cuda(3), backend=backend, fullgraph=True)
        assert ".cuda(1)" in code(torch.zeros(1))
    """)


def test_a_call_that_dynamo_leaves_out_is_not_compiled_for_the_mode():
    in_rank("""
        graphs = []
        def backend(graph, _inputs):
            graphs.append(graph.code)
            return graph

        left_out = torch.compiler.disable(lambda x: x.cos(), recursive=False)
        torch.compile(lambda x: left_out(x.sin()), backend=backend)(torch.zeros(1))
        assert [("sin" in code, "cos" in code) for code in graphs] == [(True, False)]
    """)


PROGRAM = """
import os, sys
assert "torch" not in sys.modules and sys.modules["sitecustomize"].OWNER == "user"
assert not any(entry.endswith("cli") for entry in sys.path)
import torch

def device(_):
    return torch.device("cuda", int(os.environ["LOCAL_RANK"])).index

if __name__ == "__main__":
    loader = torch.utils.data.DataLoader(
        [0], num_workers=1, collate_fn=device, multiprocessing_context=sys.argv[1]
    )
    os.write(1, f"{os.environ['LOCAL_RANK']}:{device(0)}:{next(iter(loader))} ".encode())
"""


@pytest.mark.parametrize(
    "program",
    [["-m", "program", "fork"], ["--no-python", sys.executable, "program.py", "spawn"]],
    ids=lambda program: program[0],
)
def test_ranks_and_their_children_keep_local_rank_and_sitecustomize(program, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'user'")
    path = os.pathsep.join([str(tmp_path), os.getenv("PYTHONPATH", "")])
    variables = os.environ | {"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": "0"}
    command = [*COMMAND, *LOCAL, "--nproc-per-node=2", *program]
    result = call(*command, cwd=tmp_path, env=variables)
    assert sorted(result.stdout.split()) == ["0:0:0", "1:0:0"], result.stderr


def test_a_signal_reaches_the_ranks():
    # torchrun loses a rank if the signal comes just as it starts that one.
    script = "trap 'echo ended; exit' TERM; sleep 2; echo ready"
    script += "; while kill -0 $PPID; do sleep 0.05; done"
    command = [*COMMAND, *LOCAL, "--no-python", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=60)[0] == "ended\n"
        assert process.returncode != 0


def test_importing_the_package_changes_nothing():
    script = "import torch, ucx_cuda_rc.cli.command; print(torch.device('cuda:1'))"
    variables = os.environ | {"LOCAL_WORLD_SIZE": "4"}
    assert call(sys.executable, "-c", script, env=variables).stdout == "cuda:1\n"
