import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** Reads the SQL port as a Java tool would. It takes a JDBC URL, and needs assertions on. */
public class Analyst {
    static List<String> all(ResultSet rows, String column) throws SQLException {
        var found = new ArrayList<String>();
        while (rows.next()) found.add(rows.getString(column));
        return found;
    }

    static void same(Object found, Object wanted) {
        assert wanted.equals(found) : found + " is not " + wanted;
    }

    public static void main(String[] arguments) throws SQLException {
        try (var connection = DriverManager.getConnection(arguments[0])) {
            var catalog = connection.getMetaData();
            same(all(catalog.getCatalogs(), "TABLE_CAT"), List.of("reports"));
            same(all(catalog.getSchemas(), "TABLE_SCHEM").contains("public"), true);
            same(all(catalog.getTables(null, "public", "%", new String[] {"TABLE"}), "TABLE_NAME"), List.of("t"));
            same(all(catalog.getColumns(null, "public", "t", "%"), "TYPE_NAME").subList(0, 3), List.of("int4", "text", "timestamptz"));
            same(all(catalog.getPrimaryKeys(null, "public", "t"), "COLUMN_NAME"), List.of());
            same(all(catalog.getImportedKeys(null, "public", "t"), "FKCOLUMN_NAME"), List.of());

            var query = connection.prepareStatement(
                    "SELECT v, ? AS price, ? AS day, CAST(? AS timestamptz) AS moment FROM t WHERE id = ? AND v <> ?");
            var moment = OffsetDateTime.of(2024, 2, 29, 1, 2, 3, 4000, ZoneOffset.UTC);
            // After five runs the driver prepares it on the server, and asks for binary.
            for (int run = 0; run < 8; run++) {
                query.setBigDecimal(1, new BigDecimal("19.90"));
                query.setObject(2, moment.toLocalDate());
                query.setObject(3, moment);
                query.setInt(4, 2);
                query.setString(5, "it's");
                var rows = query.executeQuery();
                rows.next();
                same(rows.getString("v"), "b");
                same(rows.getBigDecimal("price"), new BigDecimal("19.90"));
                same(rows.getObject("day", LocalDate.class), moment.toLocalDate());
                same(rows.getObject("moment", OffsetDateTime.class), moment);
                same(rows.getMetaData().getColumnTypeName(2), "numeric");
            }

            connection.setAutoCommit(false);
            var statement = connection.createStatement();
            statement.setFetchSize(700);
            same(all(statement.executeQuery("SELECT * FROM range(5000)"), "range").size(), 5000);
            connection.commit();
        }
    }
}
