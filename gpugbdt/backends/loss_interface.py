class LossPrimitives:
    pass
