"""The work folder, in which finished stages wait for later builds."""
