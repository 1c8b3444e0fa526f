"""Questions to ask of a page that is open in the browser."""


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def numbers(page):
    return [int(text[1:]) for text in texts(page, "article header > b")]


def is_in_view(locator):
    """Whether the element's start is on the screen, and neither clipped nor covered."""
    return locator.evaluate(
        """(element) => {
            const { x, y, height } = element.getClientRects()[0];
            return element.contains(document.elementFromPoint(x + 4, y + Math.min(8, height / 2)));
        }"""
    )
