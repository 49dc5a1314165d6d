package dev.deputy;

import android.content.ContentProvider;
import android.content.ContentValues;
import android.database.Cursor;
import android.net.Uri;

/** Android creates this as the application starts, which gives Deputy a Context. It is empty. */
public final class DeputyInitializer extends ContentProvider {
    @Override
    public boolean onCreate() {
        DeputyAndroid.useContext(getContext());
        return true;
    }

    @Override
    public Cursor query(Uri uri, String[] columns, String where, String[] values, String order) {
        return null;
    }

    @Override
    public String getType(Uri uri) {
        return null;
    }

    @Override
    public Uri insert(Uri uri, ContentValues row) {
        return null;
    }

    @Override
    public int delete(Uri uri, String selection, String[] values) {
        return 0;
    }

    @Override
    public int update(Uri uri, ContentValues row, String selection, String[] values) {
        return 0;
    }
}
