"""The exported SQL, run by real PostgreSQL and Spark."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pyarrow.parquet as pq
import pytest
from psycopg import sql

from tests.engines.export import cases

TYPES = {
    "double": "DOUBLE PRECISION",
    "float": "REAL",
    "int64": "BIGINT",
    "bool": "BOOLEAN",
    "string": "TEXT",
}


@pytest.fixture(scope="module")
def postgres():
    """A server of its own, on a socket in a temporary folder. It refuses to run as root."""
    programs = Path(shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))).parent
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, "--pgdata", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=fastclf", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        run("pg_ctl", "start", "--log=log", f"--options=-k {folder} -c listen_addresses=''")
        try:
            with psycopg.connect(host=folder, user="fastclf", dbname="postgres", autocommit=True) as database:
                load(database, cases.later_rows())
                yield database
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def load(database, table):
    columns = [sql.Identifier(field.name) + sql.SQL(f" {TYPES[str(field.type)]}") for field in table.schema]
    database.execute(sql.SQL("CREATE TABLE later ({})").format(sql.SQL(", ").join(columns)))
    with database.cursor().copy("COPY later FROM STDIN") as copy:
        for row in table.to_pylist():
            copy.write_row(list(row.values()))


@pytest.mark.parametrize("name", cases.MODELS)
def test_postgres_gives_the_models_own_scores(postgres, name):
    cases.assert_agrees(name, postgres.execute(cases.sql_for(name, "postgres")).fetchall())


@pytest.mark.parametrize("name", cases.MODELS)
def test_spark_gives_the_models_own_scores(spark, name, tmp_path):
    pq.write_table(cases.later_rows(), tmp_path / "later.parquet")
    spark.read.parquet(str(tmp_path / "later.parquet")).createOrReplaceTempView("later")
    cases.assert_agrees(name, [tuple(row) for row in spark.sql(cases.sql_for(name, "spark")).collect()])
