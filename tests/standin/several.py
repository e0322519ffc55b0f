"""Four stand-ins in one machine. One is dead while the folder $STANDINS has a file dead-INDEX."""

import os
from dataclasses import replace
from pathlib import Path

from tests.standin.device import StandIn


def _tombstone(card):
    return Path(os.environ["STANDINS"], f"dead-{card.uuid[-1]}")


class StandIns(StandIn):
    @classmethod
    def find(cls):
        (info,) = super().find()
        info = replace(info, memory_bytes=8 << 30)
        four = [replace(info, uuid=f"card-{n}", memory_bytes=(8 << 30) - n) for n in range(4)]
        cards = [*four, replace(info, product="older stand-in"), four[0]]
        if Path(os.environ["STANDINS"], "renumbers").exists():
            return [card for card in four if not _tombstone(card).exists()]
        return cards

    def __init__(self, index, info):
        super().__init__(index, info)
        card = self.find()[index]
        os.environ["STANDIN_INDEX"] = card.uuid[-1]
        self._dead = _tombstone(card)
        self.synchronize()

    def synchronize(self):
        if self._dead.exists():
            raise RuntimeError("the card has fallen off the bus")
        super().synchronize()
