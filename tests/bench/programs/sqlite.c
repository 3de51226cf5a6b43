/* Usage: sqlite SCALE. Fills, indexes, joins and updates a database in memory. */
#include <stdio.h>
#include <stdlib.h>

#include "sqlite3.h"

static sqlite3 *database;

static int print_row(void *unused, int count, char **values, char **names) {
    for (int i = 0; i < count; i++) printf("%s%c", values[i], i + 1 < count ? '|' : '\n');
    return 0;
}

static void check(int status) {
    if (status == SQLITE_OK || status == SQLITE_DONE) return;
    fprintf(stderr, "%s\n", sqlite3_errmsg(database));
    exit(1);
}

static void execute(const char *sql) { check(sqlite3_exec(database, sql, print_row, NULL, NULL)); }

/* Runs a statement `count` times, with a pseudo-random number as its parameter. */
static void repeat(const char *sql, long count) {
    static unsigned seed = 42;
    sqlite3_stmt *statement;
    check(sqlite3_prepare_v2(database, sql, -1, &statement, NULL));
    for (long i = 0; i < count; i++) {
        seed = seed * 1103515245 + 12345;
        sqlite3_bind_int(statement, 1, seed >> 8);
        while (sqlite3_step(statement) == SQLITE_ROW) {}
        check(sqlite3_reset(statement));
    }
    sqlite3_finalize(statement);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    long rows = atof(argv[1]) * 100000;
    check(sqlite3_open(":memory:", &database));
    execute("CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, region INTEGER);"
            "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, amount REAL, note TEXT);"
            "CREATE INDEX by_name ON customers(name); BEGIN");
    repeat("INSERT INTO customers VALUES(NULL, printf('customer %x', ?1), ?1 % 50)", rows / 10);
    repeat("INSERT INTO orders VALUES(NULL, ?1 % (SELECT max(id) FROM customers) + 1,"
           " ?1 % 9973 / 10.0, 'order ' || hex(?1))", rows);
    execute("CREATE INDEX by_customer ON orders(customer); COMMIT; BEGIN");
    repeat("SELECT count(*), sum(amount) FROM orders WHERE customer = ?1 % 10000", rows / 4);
    repeat("UPDATE orders SET amount = amount + 1, note = lower(note) || '!' WHERE id = ?1 % 100000",
           rows / 2);
    execute("COMMIT;"
            "SELECT region, count(*), round(sum(amount)) FROM orders JOIN customers c"
            " ON c.id = customer GROUP BY region ORDER BY 3 DESC LIMIT 3;"
            "SELECT count(DISTINCT note) FROM orders WHERE note LIKE '%33%';"
            "SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY customer ORDER BY amount) r FROM orders);"
            "DELETE FROM orders WHERE amount < 300; SELECT count(*) FROM orders");
    return sqlite3_close(database);
}
