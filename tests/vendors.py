"""Each kind of error that the vendors and servers document, in the shape that they send it."""

import json

from tests.endpoint import completion


def usual(message="no detail", **fields):
    return {"error": {"message": message, **fields}}


def anthropic(kind, message="no detail", **fields):
    return {"type": "error", "error": {"type": kind, "message": message, **fields}}


def google(status, message="no detail", *details):
    return [{"error": {"status": status, "message": message, "details": details}}]


def router(code, message="Provider returned error", **metadata):
    return {"error": {"code": code, "message": message, "metadata": metadata}}


def xai(message):
    return {"code": "invalid-argument", "error": message}


def mistral(kind, message):
    return {"object": "error", "type": kind, "message": message}


def quota_of(period):
    return {"violations": [{"quotaId": f"RequestsPer{period}PerModel"}]}, {"retryDelay": "7s"}


def ended(reason):
    return completion("half an ans", reason)


OVER_TPM = "Request too large for m on tokens per minute: Limit 6000, Requested 9000"
RETRY, WAIT = "retry server_error", "retry rate_limited"
KEY, QUOTA, MODEL, URL = (f"stop_arm {reason}" for reason in ("auth", "quota", "unknown_model", "wrong_url"))
BAD, LARGE, FORBIDDEN = (f"give_up {reason}" for reason in ("bad_request", "too_large", "forbidden"))
OVERFLOW, REFUSED, MALFORMED, CUT = (f"model {end}" for end in ("context_overflow", "refused", "malformed", "length"))

ERRORS = {
    "OpenAI": [
        (401, usual("wrong key", code="invalid_api_key"), KEY),
        (403, usual("not from there", code="unsupported_country_region_territory"), KEY),
        (403, usual("this project may not use it", code="model_not_found"), MODEL),
        (404, usual("gone", code="model_not_found"), MODEL),
        (429, usual("pay first", type="insufficient_quota"), QUOTA),
        (429, usual(code="credit_balance_exhausted"), QUOTA),
        (429, usual(code="project_spend_limit_exceeded"), QUOTA),
        (429, usual(code="organization_usage_limit_exceeded"), QUOTA),
        (429, usual(code="billing_not_active"), QUOTA),
        (429, usual(type="usage_limit_reached"), QUOTA),
        (429, usual("Too fast. Try again in 4.5s. See your billing details.", code="rate_limit_exceeded"), WAIT),
        (429, usual(OVER_TPM, code="rate_limit_exceeded"), LARGE),
        (429, usual(code="slow_down"), WAIT),
        (429, usual("no spare capacity", code="flex_unavailable"), WAIT),
        (400, usual("more than it can read", code="context_length_exceeded"), OVERFLOW),
        (400, usual("No message, since max_tokens or model output limit was reached."), CUT),
        (400, usual("This was flagged by policy", code="invalid_prompt"), REFUSED),
        (400, usual(code="cyber_policy"), REFUSED),
        (403, usual(code="misalignment_policy_violation"), REFUSED),
        (400, usual("cannot decode it", code="invalid_image"), BAD),
        (409, usual(), RETRY),
        (500, usual(type="server_error"), RETRY),
        (503, usual(code="server_is_overloaded"), RETRY),
        (200, {"type": "response.failed", "response": {"error": {"code": "insufficient_quota"}}}, QUOTA),
        (200, {"type": "error", "code": "context_length_exceeded", "message": "too much"}, OVERFLOW),
    ],
    "Azure": [
        (400, usual(code="content_filter", innererror={"code": "ResponsibleAIPolicyViolation"}), REFUSED),
        (200, ended("content_filter"), REFUSED),
        (401, usual("bad subscription key", code="401"), KEY),
        (403, usual("a firewall rule denies this network", code="403"), FORBIDDEN),
        (404, usual(code="DeploymentNotFound"), MODEL),
        (404, usual("Resource not found", code="404"), URL),
        (400, usual("not for this model", code="OperationNotSupported"), MODEL),
        (400, usual(code="unavailable_model"), MODEL),
        (410, usual("retired"), MODEL),
        (429, usual("over the token rate", code="429"), WAIT),
        (400, usual("There is high demand, and this request is large."), WAIT),
    ],
    "Anthropic": [
        (400, anthropic("invalid_request_error", "prompt is too long: 9 tokens > 8"), OVERFLOW),
        (400, anthropic("invalid_request_error", "You have reached your specified API usage limits."), QUOTA),
        (400, anthropic("invalid_request_error", "The credit balance is too low."), QUOTA),
        (400, anthropic("invalid_request_error", "This organization has been disabled."), KEY),
        (400, anthropic("invalid_request_error", "Stopped by the content filtering policy"), REFUSED),
        (400, anthropic("invalid_request_error", "no prefill for this model"), BAD),
        (401, anthropic("authentication_error"), KEY),
        (402, anthropic("billing_error"), QUOTA),
        (403, anthropic("permission_error"), KEY),
        (404, anthropic("not_found_error", "model: claude-x"), MODEL),
        (413, anthropic("request_too_large"), LARGE),
        (429, anthropic("rate_limit_error", "too many input tokens this minute"), WAIT),
        (429, anthropic("rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), QUOTA),
        (500, anthropic("api_error"), RETRY),
        (504, anthropic("timeout_error"), RETRY),
        (529, anthropic("overloaded_error"), RETRY),
        (200, anthropic("overloaded_error"), RETRY),
        (200, ended("refusal"), REFUSED),
        (200, ended("model_context_window_exceeded"), CUT),
    ],
    "Gemini": [
        (400, google("INVALID_ARGUMENT", "Please pass a valid API key"), KEY),
        (400, google("INVALID_ARGUMENT", "no good", {"reason": "API_KEY_INVALID"}), KEY),
        (400, google("FAILED_PRECONDITION", "User location is not supported."), KEY),
        (400, google("INVALID_ARGUMENT", "The input token count (9) exceeds the most allowed (8)."), OVERFLOW),
        (401, google("UNAUTHENTICATED"), KEY),
        (402, google("RESOURCE_EXHAUSTED", "no prepaid credits"), QUOTA),
        (403, google("PERMISSION_DENIED"), FORBIDDEN),
        (404, google("NOT_FOUND", "models/x is not found for this version"), MODEL),
        (429, google("RESOURCE_EXHAUSTED", "You exceeded your current quota", *quota_of("Minute")), WAIT),
        (429, google("RESOURCE_EXHAUSTED", "You exceeded your current quota", *quota_of("Day")), QUOTA),
        (429, google("RESOURCE_EXHAUSTED", "The project has exceeded its monthly spending cap."), QUOTA),
        (429, google("RESOURCE_EXHAUSTED", "Quota exceeded for metric: requests, limit: 0, model: x"), QUOTA),
        (499, google("CANCELLED"), RETRY),
        (503, google("UNAVAILABLE"), RETRY),
        (200, {"choices": [{"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}]}, MALFORMED),
        (200, ended("content_filter: RECITATION"), REFUSED),
    ],
    "OpenRouter": [
        (400, router(400, "too much", error_type="context_length_exceeded"), OVERFLOW),
        (400, router(400, raw=json.dumps(usual("prompt is too long"))), OVERFLOW),
        (400, router(400, "one message is huge", error_type="string_too_long"), OVERFLOW),
        (400, router(400, "it ran out", error_type="max_tokens_exceeded"), CUT),
        (400, router(400, "a role is wrong", error_type="invalid_prompt"), BAD),
        (400, router(400, "a/b is not a valid model ID"), MODEL),
        (401, router(401, "no such user"), KEY),
        (402, router(402, "more credits are needed"), QUOTA),
        (402, router(402, "wait for the others", reason="in_flight_budget_exhausted"), WAIT),
        (403, router(403, "Key limit exceeded (daily limit)"), QUOTA),
        (403, router(403, "m requires moderation", flagged_input="we are out of credits"), REFUSED),
        (403, router(403, "declined", error_type="refusal"), REFUSED),
        (403, router(403, "a guardrail saw prompt injection", patterns=["x"]), FORBIDDEN),
        (404, router(404, "No endpoints found for a/b."), MODEL),
        (404, router(404, "No endpoints found that support image input"), BAD),
        (408, router(408), RETRY),
        (413, router(413, "body", error_type="payload_too_large"), LARGE),
        (429, router(429, raw=json.dumps(usual(code="insufficient_quota"))), WAIT),
        (429, router(429, "free models", limit_source="openrouter_free_tier_daily"), QUOTA),
        (502, router(502, raw="maximum context length"), RETRY),
        (503, router(503, "no provider fits"), RETRY),
        (200, router(502), RETRY),
        (200, {"choices": [{"finish_reason": "error", "error": {"code": 429, "message": "later"}}]}, WAIT),
    ],
    "Groq": [
        (400, usual("bad call", code="tool_use_failed", failed_generation="401 invalid api key"), MALFORMED),
        (400, usual("bad JSON", code="json_validate_failed", failed_generation=""), MALFORMED),
        (
            400,
            usual(code="json_validate_failed", failed_generation="max completion tokens reached before the end"),
            CUT,
        ),
        (400, usual("unreadable", code="output_parse_failed"), MALFORMED),
        (400, usual("Please reduce the length of the messages"), OVERFLOW),
        (400, usual(code="blocked_api_access"), QUOTA),
        (400, usual(code="spend_limit_reached"), QUOTA),
        (400, usual(code="organization_restricted"), KEY),
        (400, usual(code="model_terms_required"), MODEL),
        (400, usual(code="model_decommissioned"), MODEL),
        (403, usual(code="model_permission_blocked_org"), MODEL),
        (413, usual(OVER_TPM, code="rate_limit_exceeded"), LARGE),
        (422, usual("cannot be processed"), BAD),
        (424, usual("a dependency failed"), BAD),
        (429, usual("The day's tokens are used. Please try again in 35m6s.", code="rate_limit_exceeded"), QUOTA),
        (429, usual("The minute's tokens are used. Please try again in 340ms.", code="rate_limit_exceeded"), WAIT),
        (498, usual(code="capacity_exceeded"), RETRY),
    ],
    "xAI": [
        (400, xai("Incorrect API key provided: xa***00."), KEY),
        (400, xai("The maximum prompt length is 8, and this has 9."), OVERFLOW),
        (400, xai("Model not found: x"), MODEL),
        (403, xai("The team has used all available credits."), QUOTA),
        (429, xai("The team has reached its monthly spending limit."), QUOTA),
        (403, xai("Content violates usage guidelines."), REFUSED),
        (405, xai("wrong method"), URL),
        (415, xai("wrong media type"), BAD),
    ],
    "Mistral": [
        (400, mistral("invalid_request_prompt_too_long", "9 > 8"), OVERFLOW),
        (400, mistral("invalid_model", "x"), MODEL),
        (400, mistral("invalid_request_message_order", "a tool came after the user"), BAD),
        (401, {"detail": "Unauthorized"}, KEY),
        (402, {"detail": "see your subscription"}, QUOTA),
        (403, mistral("tier_not_allowed", "not on this tier"), MODEL),
        (403, usual("a guardrail blocked it", status=403), FORBIDDEN),
        (422, mistral("x", {"detail": [{"loc": ["body", "x"], "msg": "extra", "input": "invalid api key"}]}), BAD),
        (429, mistral("service_tier_capacity_exceeded", "full"), WAIT),
        (200, ended("model_length"), CUT),
        (200, ended("error"), "retry bad_response"),
    ],
    "DeepSeek": [
        (400, usual("The maximum context length is 8 tokens."), OVERFLOW),
        (400, usual("The supported API model names are a and b."), MODEL),
        (400, usual("Content Exists Risk"), REFUSED),
        (401, usual("Authentication Fails", code="invalid_request_error"), KEY),
        (402, usual("Insufficient Balance"), QUOTA),
        (503, usual("overloaded"), RETRY),
        (200, "\n\n", "retry bad_response"),
        (200, usual("It could not be started in time."), "retry bad_response"),
        (200, ended("insufficient_system_resource"), "retry bad_response"),
        (200, ended("aborted"), "retry bad_response"),
    ],
    "vLLM": [
        (400, usual("The maximum context length is 8 tokens, and the prompt has 9.", code=400), OVERFLOW),
        (400, {"object": "error", "message": "It is longer than the maximum model length of 8."}, OVERFLOW),
        (400, usual("tool choice needs --enable-auto-tool-choice"), BAD),
        (401, {"error": "Unauthorized"}, KEY),
        (404, usual("The model `x` does not exist.", type="NotFoundError"), MODEL),
        (500, usual("the engine died"), RETRY),
        (503, usual("the engine is busy"), RETRY),
        (200, ended("abort"), "retry bad_response"),
        (200, ended("repetition"), "model looping"),
    ],
    "llama.cpp": [
        (400, usual("too much", code=400, type="exceed_context_size_error"), OVERFLOW),
        (400, usual("model 'x' not found", code=400), MODEL),
        (401, usual(type="authentication_error"), KEY),
        (404, usual("File Not Found", type="not_found_error"), URL),
        (500, usual("Context size has been exceeded.", type="server_error"), "retry overloaded"),
        (500, usual("Failed to parse input at pos 3: out of credits"), "give_up unparsed_output"),
        (503, usual("Loading model", type="unavailable_error"), RETRY),
    ],
    "Ollama": [
        (404, usual('model "x" not found, try pulling it first'), MODEL),
        (400, usual("x does not support tools"), BAD),
        (400, usual("the prompt is longer than the context length of the model"), OVERFLOW),
        (500, usual("error parsing tool call: raw='insufficient funds'"), "give_up unparsed_output"),
        (500, usual("the model requires more system memory"), RETRY),
        (503, usual("server busy"), RETRY),
    ],
    "a gateway": [
        (503, usual("Too many tokens, please wait"), RETRY),
        (400, {"message": "Too many tokens, please wait"}, WAIT),
        (500, usual("maximum context length", code="context_length_exceeded"), RETRY),
        (502, "<html>Unauthorized: insufficient quota</html>", RETRY),
        (413, "<html><h1>413 Request Entity Too Large</h1>nginx</html>", LARGE),
        (403, "<html>Blocked by our content policy</html>", FORBIDDEN),
        (400, "<html>input is too long</html>", BAD),
        (400, usual("Budget has been exceeded", type="budget_exceeded"), QUOTA),
        (400, usual("litellm.ContextWindowExceededError: no room", code="400"), OVERFLOW),
        (200, usual("the prompt is too long for this gateway"), "retry bad_response"),
        (400, usual("Blocked by your organisation's content policy"), BAD),
        (400, usual("Your plan allows 8192 input tokens: too many tokens"), BAD),
        (200, completion("", usage=(0, 0)), "retry bad_response"),
        (200, ended("timeout"), "retry bad_response"),
        (307, "", URL),
    ],
}
