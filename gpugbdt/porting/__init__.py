"""Recognising what belongs to other boosting libraries, so that an error can say what to write here."""
