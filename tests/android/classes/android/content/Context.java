package android.content;

import java.io.File;
import java.util.ArrayList;
import java.util.List;

/** Its only broadcast is the battery's, which is sticky. */
public class Context {
    private final List<BroadcastReceiver> receivers = new ArrayList<>();
    private Intent latest;

    private static File folder(String name) {
        File folder = new File(System.getenv("PHONE"), "data/" + name);
        folder.mkdirs();
        return folder;
    }

    public Context getApplicationContext() {
        return this;
    }

    public File getCacheDir() {
        return folder("cache");
    }

    public File getCodeCacheDir() {
        return folder("code_cache");
    }

    public File getNoBackupFilesDir() {
        return folder("no_backup");
    }

    public Intent registerReceiver(BroadcastReceiver receiver, IntentFilter filter) {
        receivers.add(receiver);
        return latest;
    }

    public void broadcast(Intent intent) {
        latest = intent;
        receivers.forEach(receiver -> receiver.onReceive(this, intent));
    }
}
