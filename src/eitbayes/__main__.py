"""python -m eitbayes"""

from eitbayes.cli.main import app

app(prog_name="eitbayes")
