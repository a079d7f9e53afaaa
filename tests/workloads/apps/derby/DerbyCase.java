import java.sql.*;

/** Derby turns every statement into a class file of version 45, which the old verifier checks. */
public class DerbyCase {
    public static int twice(int value) {
        return 2 * value;
    }

    public static void main(String[] arguments) throws Exception {
        System.setProperty("derby.system.home", arguments[0]);
        System.setProperty("derby.system.durability", "test");
        try (Connection connection = DriverManager.getConnection("jdbc:derby:shop;create=true");
                Statement statement = connection.createStatement()) {
            statement.execute("create table item(id int primary key, kind int, name varchar(20), price decimal(9, 2))");
            statement.execute("create function twice(value int) returns int language java parameter style java"
                    + " no sql external name 'DerbyCase.twice'");
            connection.setAutoCommit(false);
            PreparedStatement insert = connection.prepareStatement("insert into item values(?, ?, ?, ?)");
            for (int id = 0; id < 2000; id++) {
                insert.setInt(1, id);
                insert.setInt(2, id % 7);
                insert.setString(3, "pièce " + id * 31 % 1000);
                insert.setBigDecimal(4, java.math.BigDecimal.valueOf(id * 37 % 5000, 2));
                insert.executeUpdate();
            }
            connection.commit();
            statement.execute("delete from item where kind = 3");
            connection.rollback();
            try {
                insert.executeUpdate();
            } catch (SQLException duplicate) {
                System.out.println("duplicate: " + duplicate.getSQLState());
            }
            for (int step = 1; step <= 10; step++) {
                print(statement, "select count(*), sum(twice(b.kind)) from item a join item b on b.id = a.id * " + step);
            }
            connection.commit();
        }
        try {
            DriverManager.getConnection("jdbc:derby:shop;shutdown=true");
        } catch (SQLException closed) {
            System.out.println("shutdown: " + closed.getSQLState());
        }
        try (Connection connection = DriverManager.getConnection("jdbc:derby:shop")) {
            print(connection.createStatement(), "select kind, sum(price), max(name) from item group by kind order by 1");
        }
    }

    static void print(Statement statement, String query) throws SQLException {
        try (ResultSet rows = statement.executeQuery(query)) {
            while (rows.next()) {
                StringBuilder line = new StringBuilder();
                for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
                    line.append(rows.getString(column)).append(" | ");
                }
                System.out.println(line);
            }
        }
    }
}
