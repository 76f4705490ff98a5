"""The chat page that `nibble serve` has."""

import json

import pytest
from chat.tool_caller import REASONING, TEXT
from serve.conftest import launch, tiny  # noqa: F401
from web.test_chat_page import say, settle

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]


@pytest.fixture
def phone(browser):
    """It may throw nothing, and break no rule of its own policy."""
    context = browser.new_context(viewport={"width": 360, "height": 640}, color_scheme="dark")
    page, complaints = context.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
    yield page
    context.close()
    assert not complaints


def test_a_key_a_system_prompt_and_folded_reasoning(phone, launch, tool_caller):  # noqa: F811
    sent = []
    phone.on("request", lambda request: request.post_data and sent.append(json.loads(request.post_data)["messages"]))
    with launch("--api-key", "sésame", model=tool_caller) as server:
        phone.goto(f"http://127.0.0.1:{server.port}/?temperature=0")
        assert "needs its API key" in settle(phone) and not phone.is_visible("#address")
        for key, error in [("wrong", "That is not this server's API key."), ("sésame", None)]:
            phone.fill("#key", key)
            phone.press("#key", "Enter")
            assert settle(phone) == error
        phone.click("#show-system")
        phone.fill("#system", "Be brief.")
        for text in ("x" * 200, "More"):
            say(phone, text)
            assert settle(phone) is None
    answer = phone.locator(".assistant").first.inner_text()
    assert answer.startswith(TEXT) and "<tool_call>" in answer and REASONING not in phone.inner_text("#log")
    phone.locator("summary").first.click()
    assert REASONING in phone.inner_text("#log")
    assert [message["role"] for message in sent[1]] == ["system", "user", "assistant", "user"]
    assert (sent[1][0]["content"], sent[1][2]["reasoning_content"]) == ("Be brief.", REASONING)
    assert phone.evaluate("[document.body, log].every((part) => part.scrollWidth <= part.clientWidth)")
    assert phone.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(24, 25, 27)"
    say(phone, "Gone?")
    assert "does not answer" in settle(phone) and phone.input_value("#message") == "Gone?"


def test_stopping_ends_the_request(phone, launch, model):  # noqa: F811
    with launch("--ctx", 8192, model=model) as server:
        phone.goto(f"http://127.0.0.1:{server.port}/?temperature=0")
        assert settle(phone) is None
        say(phone, "Hi")
        phone.wait_for_selector(".speed:has-text('a second')")
        phone.click("#stop")
        assert settle(phone) is None and phone.inner_text(".speed").endswith("Stopped.")
        server.wait_for(requests_running=0, hang_ups_total=1)
