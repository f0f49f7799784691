import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive's metastore, whose own launcher would listen on every address. Argument: the port. */
public class Metastore {
  public static void main(String[] arguments) throws Exception {
    var settings = new HiveConf();
    TxnDbUtil.prepDb(settings);
    var handler = new HiveMetaStore.HMSHandler("test", settings, false);
    var processor =
        new ThriftHiveMetastore.Processor<>(RetryingHMSHandler.getProxy(settings, handler, false));
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
    new TThreadPoolServer(new TThreadPoolServer.Args(new TServerSocket(address)).processor(processor))
        .serve();
  }
}
