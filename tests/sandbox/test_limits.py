from tests.support.sandboxes import Sleeper, on_both


async def test_one_process_cannot_pass_the_memory_limit(start):
    box = await start(limits={"memory_mb": 64})
    assert "MemoryError" in (await box.bash("python3 -c 'bytearray(100 << 20)'")).text
    assert (await box.bash("ulimit -d unlimited")).is_error


@on_both
async def test_processes_that_pass_the_memory_limit_together_lose_one(start):
    box = await start(limits={"memory_mb": 64})
    hog = """python3 -c "import time; held = b'x' * (40 << 20); time.sleep(60)" """
    result = await box.bash(f"{hog} & {hog} & wait -n")
    assert result.is_error and "(python3) was killed: the sandbox's memory limit is 64 MB" in result.text


@on_both
async def test_the_process_limit_spares_the_guest_and_other_sandboxes(start, back_end, request):
    box, other = await start(limits={"processes": 16}), await start("other", limits={"processes": 16})
    script = "import subprocess as s\nfor n in range(40): s.Popen(['sleep', '60']); print(n)"
    result = await box.bash(f'python3 -c "{script}"')
    is_limited = back_end == "bubblewrap" or request.getfixturevalue("podman").has_cgroups
    assert "\n10\n" in result.text
    assert ("BlockingIOError" in result.text, "\n20\n" not in result.text) == (is_limited, is_limited)
    assert not (await box.tool("write", file_path="f", content="x")).is_error
    assert await other.sh("echo a | cat | cat | cat") == "a"


async def test_one_file_cannot_pass_the_disk_limit(start):
    box = await start(limits={"disk_mb": 2})
    assert "disk limit" in (await box.bash("head -c 5M /dev/zero > big")).text
    assert (box.workspace / "big").stat().st_size == 2 << 20


async def test_files_that_pass_the_disk_limit_together_stop_the_writer_and_can_be_deleted(start):
    box, sleeper = await start(limits={"disk_mb": 4}), Sleeper()
    result = await box.bash(
        f"for n in $(seq 200); do head -c 1M /dev/zero > /tmp/$n; sleep 0.05; done; {sleeper.command}"
    )
    assert result.is_error and "the sandbox's disk limit is 4 MB" in result.text
    assert await box.sh("sleep 0.6; rm /tmp/*; echo freed") == "freed"
