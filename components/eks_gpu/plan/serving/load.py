"""PromQL for the requests that a model holds, shared by the autoscaler, the alerts and the dashboard.

Seconds of request time per second are the mean number of requests in flight (Little's law). Triton stops its own clock
when a backend's `execute` returns, and counts a success. The backends that hand a request on to an engine return at
once, so only the engine's series tell of their load and their failures.

vLLM's series have blind spots. A queued request's wait is counted only with its first token, so a sudden queue shows
late. A prompt that is too long, a dead engine and a growing queue all look like requests that got no token. An engine
that hangs while no request arrives is not seen. Each of a request's `n` replies counts as a start, which can hide
failures. Before 26.01, TensorRT-LLM's LLM API has a time to the first response only if the model is decoupled.
"""

from dataclasses import dataclass

VLLM_FIRST_TOKEN = "vllm:time_to_first_token_seconds"
VLLM_NEXT_TOKEN = "vllm:time_per_output_token_seconds"
VLLM_WHOLE_REQUEST = "vllm:e2e_request_latency_seconds"
TRTLLM_REQUESTS = "nv_trt_llm_request_metrics"
FIRST_RESPONSE = "nv_inference_first_response_histogram_ms"


@dataclass(frozen=True)
class Load:
    """Each expression gives one series for each `by`, of those that `matchers` select."""

    matchers: str
    window: str
    by: str = "namespace, service, pod, model"

    def rate(self, counter: str) -> str:
        return f"sum by ({self.by}) (rate({counter}{{{self.matchers}}}[{self.window}]))"

    @property
    def in_triton(self) -> str:
        return f"{self.rate('nv_inference_request_duration_us')} / 1e6"

    @property
    def in_vllm(self) -> str:
        # The tokens' times add up to the request's, but grow while it runs, and count one that is cancelled later.
        # vLLM itself has renamed the second of them, so the whole time stands by in case the backend follows.
        tokens = f"{self.rate(f'{VLLM_FIRST_TOKEN}_sum')} + {self.rate(f'{VLLM_NEXT_TOKEN}_sum')}"
        return f"({tokens} or {self.rate(f'{VLLM_WHOLE_REQUEST}_sum')})"

    @property
    def in_trtllm(self) -> str:
        """The largest of three. The C++ backend has the first two, its Python twin the second, the LLM API the last."""
        held = ",".join(filter(None, (self.matchers, 'request_type=~"active|waiting"')))
        signals = {
            "triton": self.in_triton,
            "engine": f"sum by ({self.by}) (avg_over_time({TRTLLM_REQUESTS}{{{held}}}[{self.window}]))",
            "first-response": f"{self.rate(f'{FIRST_RESPONSE}_sum')} / 1e3",
        }
        marked = (f'label_replace({signal}, "signal", "{name}", "", "")' for name, signal in signals.items())
        return f"max by ({self.by}) ({' or '.join(marked)})"

    @property
    def anywhere(self) -> str:
        """For a model of any backend: Triton's own clock is among TensorRT-LLM's three."""
        return f"{self.in_vllm} or {self.in_trtllm}"

    @property
    def never_started_in_vllm(self) -> str:
        """Requests a second that Triton handed over and that got no token: refused, failed, or still waiting."""
        return f"({self.rate('nv_inference_request_success')} - {self.rate(f'{VLLM_FIRST_TOKEN}_count')} > 0)"
