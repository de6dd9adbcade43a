"""The page, in Chromium."""

import shutil

import pytest
from playwright import sync_api
from playwright.sync_api import expect

import r3_keras
from tests.helpers import names, serving

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-proxy-server"])
        (page := browser.new_page()).on("pageerror", (faults := []).append)
        yield page
        browser.close()
    assert not faults


def expect_list(page, model, user=None, **asked):
    found = names(model.recommend([user], **asked)[0])
    titles = model.catalogue.titles(model.items.rows(found))
    expect(page.locator("#list li div > :first-child")).to_have_text(titles)
    return found


@pytest.mark.slow
def test_the_selection_lives_in_the_address(page, shop, shop_folder):
    with serving(shop_folder) as client:
        page.goto(str(client.base_url))
        expect_list(page, shop)
        expect(page.locator("#heading")).to_have_text("Popular now")
        page.fill("#search", "u12")
        page.press("#search", "Enter")
        first = expect_list(page, shop, "u12")[0]
        expect(page.locator("#list .stars").first).to_contain_text("/ 5")
        assert all(page.locator("#list small").all_text_contents())
        page.locator("#list button").first.dblclick(delay=300)
        second = expect_list(page, shop, "u12", after=[[first]])[0]
        expect(page.locator("#heading")).to_be_focused()
        page.locator("#list .cart").first.click()
        expect_list(page, shop, "u12", after=[[first]], cart=[[second]])
        page.reload()
        expect(page.locator("#heading")).to_have_text("Goes with the cart")
        page.go_back()
        expect_list(page, shop, "u12", after=[[first]])
        page.get_by_label("Had before").check()
        expect_list(page, shop, "u12", after=[[first]], only="again")
        page.locator("#visit button").first.dblclick(delay=300)
        expect(page.locator("#visit button")).to_have_count(1)
        page.click("#reset")
        expect_list(page, shop)

        page.set_viewport_size({"width": 240, "height": 600})
        title, stars = (
            page.locator(f"#list {s}").first.bounding_box() for s in ("button", ".stars")
        )
        assert title["height"] > 1.5 * stars["height"]  # It wraps.
        assert abs(title["y"] - stars["y"]) < 3
        assert page.evaluate("document.documentElement.scrollWidth") == 240


@pytest.mark.slow
def test_no_old_answer_stays_on_the_screen(page, shop, shop_folder, tmp_path):
    folder = shutil.copytree(shop_folder, tmp_path / "m")
    with serving(folder, R3_TOKEN="sesame") as client:
        problem, rows = page.locator("#problem"), page.locator("#list li")
        page.goto(f"{client.base_url}/#user=u1")
        expect(problem).to_have_text("Enter the token.")
        page.fill("#token", "sesam")
        page.press("#token", "Enter")
        expect(problem).to_have_text("The token is wrong.")
        page.fill("#token", "sesame")
        page.press("#token", "Enter")
        expect_list(page, shop, "u1")
        assert "sesame" not in page.url

        smaller = r3_keras.forget(folder, users=["u1"], out=folder)
        expect(page.locator("#note")).to_contain_text("does not know the user u1")
        expect(page.locator("#model")).to_contain_text(smaller.name)
        expect_list(page, smaller)
        expect(page.locator("#list")).not_to_contain_text("Because you")

        page.route("**/recommend?*", lambda route: route.fulfill(status=502, body="<html>"))
        page.locator("#list button").first.click()
        expect(problem).to_contain_text("502")
        page.fill("#search", "kind3")
        expect(page.locator("#found")).to_contain_text("There are more items")
        assert (rows.count(), "502" in problem.text_content()) == (0, True)
        page.unroute_all()
        page.go_back()
        expect(rows).to_have_count(10)

        (folder / "model.json").write_text("{")
        expect(page.locator("#stale")).to_contain_text("stale")
        client.process.terminate()
        expect(problem).to_have_text("The service does not answer.")
        expect(rows).to_have_count(0)


@pytest.mark.slow
def test_a_model_of_ratings_alone_says_what_it_lists(page, folder):
    with serving(folder) as client:
        page.goto(str(client.base_url))
        expect(page.locator("#heading")).to_have_text("Highest rated")
        expect(page.locator("#list small")).to_have_text(["Rated highly by others"] * 10)
