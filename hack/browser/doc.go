// Package browser tests the page of minicp ui in headless Chromium. Run it with make browser.
package browser
