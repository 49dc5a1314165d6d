package android.content;

import android.database.Cursor;
import android.net.Uri;

public abstract class ContentProvider {
    private Context context;

    public void attachInfo(Context owner) {
        context = owner;
        onCreate();
    }

    public final Context getContext() {
        return context;
    }

    public abstract boolean onCreate();

    public abstract Cursor query(Uri uri, String[] a, String b, String[] c, String d);

    public abstract String getType(Uri uri);

    public abstract Uri insert(Uri uri, ContentValues row);

    public abstract int delete(Uri uri, String selection, String[] values);

    public abstract int update(Uri uri, ContentValues row, String selection, String[] values);
}
