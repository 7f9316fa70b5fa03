"""One module for each command, with its `add_arguments(parser)` and `run(arguments)`."""

COMMANDS = {
    "list": "show the sweeps with their date, status, best result and command",
    "resume": "finish a sweep that was stopped, and retry its failed trials",
    "compare": "rank the settings of one sweep or several, with intervals and a verdict",
    "plot": "draw a sweep's figures",
    "report": "write a sweep's report as one HTML page",
    "retrain": "train a stored trial's setting again, in a new sweep",
    "refit": "train a sweep's best setting on the training and validation data together",
    "evaluate": "score a sweep's best trial on new labeled data",
    "predict": "classify images with a sweep's best trial",
    "inspect": "list a network's layers, and draw an image's activations",
    "export": "save a sweep's best trial as ONNX",
    "data": "fetch, verify and describe a data set",
}
