"""The targets, as rows made from the benchmarks' medians."""

import os
import statistics
from dataclasses import dataclass

from nvrtc_scale import HEADER_BYTES, Usage
from retarget import MEMORY_BUDGET_MIB, Cost
from start import Timing

PEERS = {"driver": "The driver", "tuned": "The driver, tuned", "modules": "Whole modules, all cores", "kpack": "kpack"}
Medians = dict[str, dict[str, float]]


@dataclass
class Row:
    measure: str
    value: float
    target: float
    detail: str = ""
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.target if self.at_least else self.value <= self.target

    def __str__(self) -> str:
        target = f"{'at least' if self.at_least else 'at most'} {self.target:g}"
        verdict = "met" if self.met else "MISSED"
        return f"{self.measure:<56}{self.value:9.3f}  {verdict:<7}{target:<14}{self.detail}".rstrip()


def ratio(measure: str, value: float, base: float, unit: str, target: float, at_least: bool = False) -> Row:
    return Row(measure, value / base, target, f"{value:.4g} against {base:.4g} {unit}", at_least)


def host_rows(m: Medians) -> list[Row]:
    hits, inputs, waits = m["cache_size"], m["input_size"], m["waits"]
    return [
        Row(f"Open {m['open']['kernels']:.0f} kernels, ms", m["open"]["real_time"], 5),
        Row("Warm the median kernel, ms beyond its compile", m["warm_median_kernel"]["overhead_ms"], 50),
        Row("Warm in the largest module, ms beyond its compile", m["warm_in_largest_module"]["overhead_ms"], 50),
        Row("Clean, split and hash, MB/s", m["split"]["mb_per_s"], 500, at_least=True),
        Row("A waiting kernel starts in a full pool, ms", m["queue"]["start_ms"], 10),
        ratio("A hit among 100,000 entries, against 100", hits["large_us"], hits["small_us"], "us", 1.5),
        ratio("Time for 44,320 kernels, against 4,432", inputs["ms_10"], inputs["ms_1"], "ms", 15),
        ratio("Memory for 44,320 kernels, against 4,432", inputs["mib_10"], inputs["mib_1"], "MiB", 15),
        ratio("Fork as a compile starts, against the compile", waits["fork_ms"], waits["compile_ms"], "ms", 1.2),
        ratio("Exit a third into a compile, against it", waits["exit_ms"], waits["compile_ms"], "ms", 1.2),
        Row("With processes: fork during a long compile, ms", m["isolated_waits"]["fork_ms"], 50),
        Row("With processes: exit during a long compile, ms", m["isolated_waits"]["exit_ms"], 50),
        Row("Take a killed process's unit over, ms", m["takeover"]["takeover_ms"], 1000),
    ]


def time_rows(m: Medians) -> list[Row]:
    time = m["whole_time"]
    forecast = f"{time['eta_s']:.1f} s forecast, {time['left_s']:.1f} s left"
    return [
        ratio(
            f"A full warm-up on {time['workers']:.0f} workers, against its ideal",
            time["wall_s"],
            time["ideal_s"],
            "s",
            1.1,
        ),
        Row("Its ETA's error at a fifth", abs(time["eta_s"] / time["left_s"] - 1), 0.25, forecast),
        Row("A warm hit for the median kernel, ms", time["hit_ms"], 0.3),
    ]


def isolation_rows(threads: dict[str, float], processes: dict[str, float]) -> list[Row]:
    return [
        ratio("A full warm-up in processes, against threads", processes["wall_s"], threads["wall_s"], "s", 1.03),
        Row(
            "The host's memory afterwards, MiB",
            processes["after_mib"],
            round(threads["after_mib"], 1),
            "The target is that with threads",
        ),
    ]


def memory_rows(m: Medians) -> list[Row]:
    memory, allowance = m["whole_memory"], round(100e6 / 2**20)
    return [
        Row("Peak memory of 16 workers in 1 GiB, MiB", memory["peak_mib"], memory["budget_mib"] + allowance),
        Row("Memory afterwards, MiB", memory["after_mib"], allowance),
    ]


def nvrtc_rows(hundred: Usage, thousand: Usage) -> list[Row]:
    return [
        ratio("Time for 1,000 NVRTC programs, against 100", thousand.seconds, hundred.seconds, "s", 12),
        ratio("Memory for 1,000 NVRTC programs, against 100", thousand.peak_mib, hundred.peak_mib, "MiB", 12),
        Row("All that their start reads, in copies of their header", thousand.read_bytes / HEADER_BYTES, 20),
    ]


def tenth_rows(m: Medians) -> list[Row]:
    def spread(run: dict[str, float]) -> str:
        return f"{run['seconds']:.3g} s ({run['least']:.3g} to {run['most']:.3g})"

    own = m["kpack"]
    return [
        *(
            Row(
                f"Every tenth module, against: {PEERS[how].lower()}",
                m[how]["seconds"] / own["seconds"],
                target,
                f"{spread(m[how])} against {spread(own)}",
                at_least=True,
            )
            for how, target in (("driver", 9), ("tuned", 2.5), ("modules", 0.98))
            if how in m
        ),
        Row(
            "The CPUs that kpack kept busy for it",
            own["cpu_seconds"] / own["seconds"],
            0.85 * len(os.sched_getaffinity(0)),
            at_least=True,
        ),
    ]


def gpu_rows(m: Medians) -> list[Row]:
    first, delta, launch, serving = m["gpu_first_launch"], m["gpu_first_delta"], m["gpu_launch"], m["gpu_serving"]
    deferred = m["gpu_deferred_launch"]
    opens = [
        ("Open to first launch with SASS, against a fatbin", first, "driver_ms"),
        ("The same, with the fatbin marked as preserved", first, "tuned_ms"),
        ("Open to first launch of a delta, against a fatbin", delta, "driver_ms"),  # Needs sm_90 or later.
    ]
    return [
        *(ratio(measure, run["kpack_ms"], run[peer], "ms", 1) for measure, run, peer in opens if peer in run),
        ratio("A launch through the API", launch["api_us"], launch["plain_us"], "us", 1.03),
        ratio("A launch under the adapter", launch["adapter_us"], launch["plain_us"], "us", 1.03),
        ratio("A launch through a deferred handle", deferred["adapter_us"], deferred["plain_us"], "us", 1.05),
        ratio("The same, for a kernel with a variable", deferred["variable_us"], deferred["plain_us"], "us", 1.05),
        ratio("Tokens during a warm-up", serving["beside"], serving["alone"], "a second", 0.9, True),
    ]


def results_row(timings: dict[str, Timing]) -> Row:
    results = {logits for timing in timings.values() for logits in timing.logits.split(",")}
    return Row("Different results among all starts", len(results), 1, ", ".join(sorted(results)))


def start_rows(timings: dict[str, Timing]) -> list[Row]:
    s = {name: timing.seconds for name, timing in timings.items()}
    floor = timings["kpack_profile"].longest + s["kpack_warm"]
    return [
        ratio("The driver's cold start, against kpack's", s["driver_cold"], s["kpack_cold"], "s", 10, True),
        ratio("The same, against kpack's with a profile", s["driver_cold"], s["kpack_profile"], "s", 30, True),
        ratio("With a profile, against longest unit plus warm start", s["kpack_profile"], floor, "s", 1.15),
        ratio("A warm start, against the driver's", s["kpack_warm"], s["driver_warm"], "s", 0.85),
        ratio("A cold start with deferred handles, against lazy", s["kpack_deferred"], s["kpack_cold"], "s", 1.5),
        results_row(timings),
    ]


def described(timing: Timing) -> str:
    return f"{timing.seconds:.3g} s ({timing.spread})" if timing.spread else f"{timing.seconds:.3g} s"


def timing_ratio(measure: str, timing: Timing, base: Timing, target: float, at_least: bool = False) -> Row:
    return Row(
        measure, timing.seconds / base.seconds, target, f"{described(timing)} against {described(base)}", at_least
    )


def profile_row(name: str, timings: dict[str, Timing]) -> Row:
    """No start can be shorter than its longest unit, so being close to that meets the target too."""
    own, warm = timings["kpack_profile"], timings["kpack_warm"]
    lead = timing_ratio(f"{name}: with a profile, times sooner", timings["driver_cold"], own, 30, True)
    detail = f"{described(own)} against {own.longest:.3g} s and {described(warm)}"
    return (
        lead
        if lead.met
        else Row(f"{name}: with a profile, against its floor", own.seconds / (own.longest + warm.seconds), 1.1, detail)
    )


def application_rows(starts: dict[str, dict[str, Timing]]) -> list[Row]:
    rows, llama_leads = [], []
    for name, timings in starts.items():
        driver, cold, is_llama = timings["driver_cold"], timings["kpack_cold"], name.startswith("llama")
        if name.startswith("XGBoost"):
            rows.append(timing_ratio(f"{name}: no profile, against a profile", cold, timings["kpack_profile"], 2))
        else:
            rows.append(timing_ratio(f"{name}: no profile, times sooner", driver, cold, 15 if is_llama else 27, True))
        if is_llama:
            llama_leads.append(rows[-1].value)
        rows += [profile_row(name, timings), results_row(timings)]
    if llama_leads:
        rows.append(Row("llama.cpp: no profile, the median lead", statistics.median(llama_leads), 18, at_least=True))
    return rows


def stack_rows(name: str, timings: dict[str, Timing]) -> list[Row]:
    cold, profiled, warm = (timings[f"kpack_{how}"] for how in ("cold", "profile", "warm"))
    if name == "flash":
        return [
            ratio("flash: the wait, against its slowest kernel", cold.waited, cold.longest, "s", 1.15),
            results_row(timings),
        ]
    alone, with_profile = {"torch": (3.5, 1.8), "keras": (2.2, 1.5)}[name]
    first_step = list(cold.steps)[1]
    return [
        timing_ratio(f"{name}: cold, against warm", cold, warm, alone),
        timing_ratio(f"{name}: with a profile, against warm", profiled, warm, with_profile),
        ratio(
            f"{name}: first result with a profile, against none",
            profiled.steps[first_step],
            cold.steps[first_step],
            "s",
            1,
        ),
        results_row(timings),
    ]


def guess_rows(conditions: dict[str, dict[str, Timing]]) -> list[Row]:
    return [
        timing_ratio(f"Guesses {condition}, against none", timings["with"], timings["without"], 1.03)
        for condition, timings in conditions.items()
    ]


def tensorflow_rows(timings: dict[str, Timing]) -> list[Row]:
    def seconds(runtime: str, how: str, target: float) -> Row:
        timing = timings[f"{runtime} {how}"]
        return Row(f"TensorFlow 2.6 on runtime {runtime}, {how}, s", timing.seconds, target, timing.spread)

    driver, own = timings["11.8 driver"].seconds, timings["11.8 cold"].seconds
    return [
        seconds("11.2", "cold", 15),
        seconds("11.2", "warm", 2),
        ratio("On runtime 11.8: the driver's cold start, against kpack's", driver, own, "s", 25, True),
        seconds("11.8", "warm", 2),
        results_row(timings),
    ]


def retarget_rows(name: str, cost: Cost) -> list[Row]:
    ideal = max(cost.compile_seconds / cost.workers, cost.longest)
    return [
        ratio(f"Retargeting {name}, against its ideal", cost.seconds, ideal, "s", 1.15),
        Row("Its peak memory, MiB", cost.peak_mib, MEMORY_BUDGET_MIB + round(500e6 / 2**20)),
    ]


def copy_rows(name: str, cost: Cost, timings: dict[str, Timing]) -> list[Row]:
    return [
        *retarget_rows(name, cost),
        timing_ratio("The copy's start, against the driver's warm one", timings["copy"], timings["driver_warm"], 1.1),
        timing_ratio("A warm start under kpack, against the copy's", timings["kpack_warm"], timings["copy"], 1.05),
        results_row(timings),
    ]
