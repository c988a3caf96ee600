"""Models with a story to tell, and a reader of the pages that are made of them."""

import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
from support import filled

import streammetrics as sm

MARKUP = '"><script>document.title="x"</script><img src=x> &amp; {{ 1 }} %41 $\\frac{$ 東京'
START, DAY = 1_767_225_600, 86_400  # 1 January 2026


def shop_rows(days, shops=("DE", "FR", "IT"), incident=(), seed=0):
    """600 rows a day. On the days of the incident, the second shop loses most of its recall."""
    rng, day = np.random.default_rng(seed), np.repeat(days, 600)
    risk, shop = rng.random(len(day)), rng.choice(np.array(shops, object), len(day))
    is_hit = np.isin(day, incident) & (shop == shops[1]) & (rng.random(len(day)) < 0.7)
    return {
        "y_true": rng.random(len(day)) < risk,
        "y_score": np.where(is_hit, 0.2 * rng.random(len(day)), risk),
        "groups": shop,
        "timestamp": START + DAY * day,
    }


def by_shop():
    return sm.Grouped(sm.BinaryMetrics(), key_name="shop")


def story(incident=range(10, 14), shops=("DE", "FR", "IT")):
    """A baseline, two weeks by day, and the rows of those."""
    launch, rows = shop_rows(range(10), shops, seed=1), shop_rows(range(14), shops, incident)
    del launch["timestamp"]
    return filled(by_shop(), **launch), filled(sm.Window(by_shop(), size="1d"), **rows), rows


class Page(HTMLParser):
    """A page as a tree. An element that is closed out of order fails the test."""

    def __init__(self, html):
        super().__init__()
        self.html, self._builder, self._open = html, TreeBuilder(), []
        self.feed(re.sub('<span class="unbroken">(.*?)</span>', r"\1", html))
        self.root = self._builder.close()

    def handle_starttag(self, tag, attrs):
        self._builder.start(tag, {name: value or "" for name, value in attrs})
        self._open.append(tag)
        if tag in ("meta", "link"):
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self._open.pop() == tag
        self._builder.end(tag)

    def handle_data(self, data):
        self._builder.data(data)

    def part(self, id):
        return self.root.find(f".//*[@id='{id}']")

    def text(self, id="main"):
        return words(self.part(id))

    def tiles(self, id="top"):
        """The value of each tile, by its title."""
        tiles = self.part(id).iterfind(".//dl/div")
        return {tile.find("dt").text.strip(): tile.findtext("dd/strong") for tile in tiles}

    def figures(self, id="main"):
        return {words(f.find(".//h3")): f for f in self.part(id).iter("figure")}

    def rows(self, id):
        """The cells of the first table in a section, by the name of their row."""
        rows = [[*map(words, row)] for row in self.part(id).find(".//tbody")]
        return {name: cells for name, *cells in rows}


def words(element):
    return re.sub(r"\s+", " ", " ".join(element.itertext())).strip()
