"""Why a probe was matched as it was. An `explanation`, of a query or of a trial, sets it beside some `matches`."""
