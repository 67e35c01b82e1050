"""Which class does a ticket router get wrong, and in which channel?

The tickets are made up: in chat, the router takes many refunds for billing questions.
"""

import numpy as np
import polars as pl

import polars_eval as pe

TOPICS = ["billing", "refund", "delivery", "account"]

rng = np.random.default_rng(0)
topic, channel = rng.choice(4, 4000, p=[0.4, 0.15, 0.3, 0.15]), rng.choice(["chat", "email"], 4000)
logits = rng.normal(size=(4000, 4)) + 2.5 * np.eye(4)[topic]
logits[(channel == "chat") & (topic == 1), 0] += 2.5
tickets = pl.DataFrame(
    {"topic": pl.Series(TOPICS, dtype=pl.Enum(TOPICS)).gather(topic), "logits": logits, "channel": channel}
).with_columns(routed=pe.predicted_label("logits", labels=TOPICS))

overview = tickets.group_by("channel").agg(
    pe.f1("topic", "routed", average="macro"),
    pe.top_k_accuracy("topic", "logits", k=2, labels=TOPICS),
    pe.log_loss("topic", "logits", labels=TOPICS, from_logits=True),
)
report = pe.class_report(tickets, "topic", "routed", by="channel")
cells = pe.confusion_matrix(tickets.filter(channel="chat"), "topic", "routed")

with pl.Config(float_precision=2):
    print(overview.sort("channel"))
    print(report.select("channel", "class", "support", "precision", "recall", "f1"))
    print("In chat, with the true topic in rows and the router's choice in columns:")
    print(cells.pivot("predicted", index="true", values="count"))
