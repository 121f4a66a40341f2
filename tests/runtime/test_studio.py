import io
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from core.patterns import pattern
from core.ratings import read_ratings
from runtime.studio.__main__ import main
from runtime.studio.api import MAX_QUEUE
from runtime.studio.easel import Easel
from tests.support.common import ROOT, difference
from tests.support.studio import chromium, running_studio


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with running_studio(tmp_path_factory.mktemp("studio"), "--device", "cpu") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if not chromium():
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium())


def png(width, height, seed=0):
    buffer = io.BytesIO()
    Image.fromarray(pattern(width, height, seed)).save(buffer, "PNG", compress_level=0)
    return buffer.getvalue()


def post(studio, files, **data):
    return httpx.post(f"{studio.url}/api/stylize", files=files, data=data, timeout=120)


def test_concurrent_clients_each_get_their_own_picture(studio, stylizer):
    def request(seed):
        content, style = png(60 + seed, 50, seed), png(40, 40, seed + 100)
        reply = post(studio, {"content": content, "style": style}, strength=0.9, format="png")
        expected = stylizer.stylize(
            *(Image.open(io.BytesIO(data)) for data in (content, style)), strength=0.9
        )
        return difference(Image.open(io.BytesIO(reply.content)), expected)

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(request, range(16))) < 0.5


def test_the_documented_curl_example(studio, photo):
    Image.open(photo).save(studio.folder / "photo.jpg")
    example = next(
        line
        for line in (ROOT / "docs/serving.md").read_text().splitlines()
        if line.startswith("curl")
    )
    subprocess.run(
        example.replace("http://127.0.0.1:7860", studio.url),
        shell=True,
        check=True,
        cwd=studio.folder,
    )
    assert Image.open(studio.folder / "painted.jpg").size == (96, 64)


def test_bad_requests_name_their_cause(studio, photo):
    cases = [
        ({"content": b"no"}, {"style": "gold"}, "content is not a picture"),
        ({"content": png(8, 8)}, {"style": str(photo)}, "style must be a file or one of"),
        ({"content": png(8, 8)}, {"style": "gold", "strength": 2}, "strength is 2"),
        ({"style": png(8, 8)}, {}, "content: Field required"),
    ]
    for files, data, cause in cases:
        reply = post(studio, files, **data)
        assert reply.status_code == 400 and reply.json()["error"].startswith(cause)


def test_uploads_and_the_queue_are_limited(studio):
    with socket.create_connection(("127.0.0.1", httpx.URL(studio.url).port)) as connection:
        connection.sendall(
            b"POST /api/stylize HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000001\r\n\r\n"
        )
        assert b" 413 " in connection.recv(100)
    content = png(16, 16)
    with httpx.Client(timeout=120) as client, ThreadPoolExecutor(3 * MAX_QUEUE) as pool:
        options = {"files": {"content": content}, "data": {"style": "gold", "size": 900}}
        replies = pool.map(
            lambda _: client.post(f"{studio.url}/api/stylize", **options), range(3 * MAX_QUEUE)
        )
        assert {reply.status_code for reply in replies} == {200, 503}


def test_it_stays_on_loopback_and_serves_no_other_file(studio, photo):
    listening = [
        c.laddr.ip
        for c in psutil.Process(studio.process.pid).net_connections()
        if c.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]
    (studio.folder / "private.txt").write_text("private")
    for path in (photo, studio.folder / "private.txt", "private.txt", f"{studio.url}/api/styles"):
        assert httpx.get(f"{studio.url}/gradio_api/file={path}").status_code == 403
    assert httpx.get(studio.url, headers={"Host": "rebound.example"}).status_code == 400


def test_replies_do_not_wait_for_an_ack(monkeypatch):
    options = []

    def serve(listener, *_):
        with socket.create_connection(listener.getsockname()), listener.accept()[0] as accepted:
            options.append(accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))

    monkeypatch.setattr("runtime.studio.server.serve", serve)
    # So that what the command sets is put back.
    monkeypatch.setenv("GRADIO_TEMP_DIR", "")
    main(["--port", "0"])
    assert len(options) == 1 and options[0]


def test_people_rating_at_once_lose_nothing(stylizer, photo, tmp_path):
    def visit(stars):
        easel, look = Easel(tmp_path / "scratch"), stylizer.look("gold", strength=stars / 5)
        easel.set_photo(stylizer, photo, look)
        easel.preview(stylizer, look)
        for _ in range(6):
            easel.rate(tmp_path / "ratings.csv", stars)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(visit, range(1, 6)))
    ratings = read_ratings(tmp_path / "ratings.csv")
    assert len(ratings) == 30 and len({(rating.output, rating.rating) for rating in ratings}) == 5


@pytest.mark.parametrize("width", [1280, 390])
def test_paint_rate_and_download_in_a_browser(studio, browser, stylizer, photo, tmp_path, width):
    page, requests = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(studio.url)
    after = page.locator("#result img").last

    def changing(action):
        before = after.get_attribute("src")
        action()
        expect(after).not_to_have_attribute("src", before, timeout=60_000)

    page.locator("#photo input[type=file]").set_input_files(photo)
    expect(page.get_by_text("public domain")).to_be_visible(timeout=60_000)
    changing(page.get_by_label("gold").check)
    changing(
        lambda: page.locator("#painting input[type=file]").set_input_files(
            {"name": "art.png", "mimeType": "image/png", "buffer": png(50, 50, 9)}
        )
    )
    changing(page.get_by_label("Keep the photo's colours").check)
    page.locator("#rating").get_by_label("4", exact=True).check()
    expect(page.get_by_text("Rating saved.")).to_be_visible(timeout=60_000)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download at full size").click()

    expected = stylizer.stylize(photo, pattern(50, 50, 9), keep_colors=True)
    rating = read_ratings(studio.folder / "ratings/ratings.csv")[-1]
    assert rating.rating == 4 and download.value.suggested_filename == "photo-painted.jpg"
    assert (
        max(
            difference(Image.open(path), expected)
            for path in (rating.output, download.value.path())
        )
        < 5
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [
        url for url in requests if url.startswith("http") and not url.startswith(studio.url)
    ] == []


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_painted_videos_play_in_a_browser(browser, stylizer, tmp_path, suffix):
    first, *rest = (Image.fromarray(pattern(51, 33, seed)) for seed in range(3))
    first.save(tmp_path / "in.gif", save_all=True, append_images=rest, duration=100)
    stylizer.stylize_video(tmp_path / "in.gif", tmp_path / f"out{suffix}", "gold")
    (tmp_path / "page.html").write_text(f'<video src="out{suffix}" muted autoplay></video>')
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    page.wait_for_function("document.querySelector('video').ended")
    assert page.evaluate("document.querySelector('video').videoWidth") in (51, 52)


def test_a_url_in_place_of_an_upload_is_not_fetched(studio):
    config = httpx.get(f"{studio.url}/config").json()
    event = next(event for event in config["dependencies"] if len(event["inputs"]) == 6)
    link = {"path": f"{studio.url}/api/styles", "meta": {"_type": "gradio.FileData"}}
    request = {
        "fn_index": event["id"],
        "data": [None, link, "gold", 1, 1, False],
        "session_hash": "s",
    }
    httpx.post(f"{studio.url}/gradio_api/queue/join", json=request).raise_for_status()
    reply = httpx.get(f"{studio.url}/gradio_api/queue/data?session_hash=s", timeout=60)
    assert "the studio reaches no other host" in reply.text


def test_the_download_has_the_previews_strokes(stylizer, tmp_path):
    Image.fromarray(pattern(1920, 1080)).save(tmp_path / "frame.bmp")
    easel, look = Easel(tmp_path), stylizer.look("great-wave")
    easel.set_photo(stylizer, tmp_path / "frame.bmp", look)
    preview, full = (
        Image.open(easel.preview(stylizer, look)[1]),
        Image.open(easel.full_size(stylizer)),
    )
    assert preview.width < full.width == 1920
    other = stylizer.stylize(tmp_path / "frame.bmp", look)
    assert (
        difference(full.resize(preview.size), preview)
        < difference(other.resize(preview.size), preview) / 2
    )
