include $(top_srcdir)/config/common.am

dist_man_MANS = \
	ucp_ext.7 \
	ucp_ext_am_recv_data_nbx.3 \
	ucp_ext_am_send_nbx.3 \
	ucp_ext_channel.7 \
	ucp_ext_channel_check_status.3 \
	ucp_ext_channel_create.3 \
	ucp_ext_coll.7 \
	ucp_ext_coll_group_create.3 \
	ucp_ext_coll_request_wait.3 \
	ucp_ext_coll_start.3 \
	ucp_ext_ep_close_nbx.3 \
	ucp_ext_ep_flush_nbx.3 \
	ucp_ext_group_begin.3 \
	ucp_ext_last_error.3 \
	ucp_ext_list.7 \
	ucp_ext_list_listener_create.3 \
	ucp_ext_list_peer_connect.3 \
	ucp_ext_list_probe.3 \
	ucp_ext_list_request_wait.3 \
	ucp_ext_list_send.3 \
	ucp_ext_list_worker_create.3 \
	ucp_ext_put_nbx.3 \
	ucp_ext_request_cancel.3 \
	ucp_ext_request_check_status.3 \
	ucp_ext_send_enqueue.3 \
	ucp_ext_send_init.3 \
	ucp_ext_tag_send_nbx.3 \
	ucp_ext_waiter_add_stream.3 \
	ucp_ext_waiter_create.3 \
	ucp_ext_waiter_progress.3 \
	ucp_ext_worker_create.3 \
	ucp_ext_worker_progress.3 \
	ucp_ext_worker_query.3 \
	uct_cuda_ipc_rc_closes_pause.3 \
	uct_cuda_ipc_rc_counter_read.3

# Links to the pages above
dist_man_MANS += \
	ucp_ext_channel_abort.3 \
	ucp_ext_channel_connect.3 \
	ucp_ext_channel_destroy.3 \
	ucp_ext_channel_get_address.3 \
	ucp_ext_coll_group_check_status.3 \
	ucp_ext_coll_group_close.3 \
	ucp_ext_coll_group_destroy.3 \
	ucp_ext_coll_request_free.3 \
	ucp_ext_coll_request_notify.3 \
	ucp_ext_coll_request_query.3 \
	ucp_ext_coll_set_last_call.3 \
	ucp_ext_coll_shutdown.3 \
	ucp_ext_get_nbx.3 \
	ucp_ext_group_end.3 \
	ucp_ext_list_listener_accept.3 \
	ucp_ext_list_listener_close.3 \
	ucp_ext_list_listener_destroy.3 \
	ucp_ext_list_listener_get_efd.3 \
	ucp_ext_list_peer_check_status.3 \
	ucp_ext_list_peer_close.3 \
	ucp_ext_list_peer_free.3 \
	ucp_ext_list_recv.3 \
	ucp_ext_list_reject.3 \
	ucp_ext_list_request_cancel.3 \
	ucp_ext_list_request_check_status.3 \
	ucp_ext_list_request_free.3 \
	ucp_ext_list_request_notify.3 \
	ucp_ext_list_request_query.3 \
	ucp_ext_list_request_withdraw.3 \
	ucp_ext_list_shutdown.3 \
	ucp_ext_list_worker_close.3 \
	ucp_ext_list_worker_destroy.3 \
	ucp_ext_list_worker_get_address.3 \
	ucp_ext_recv_enqueue.3 \
	ucp_ext_recv_init.3 \
	ucp_ext_request_free.3 \
	ucp_ext_request_query.3 \
	ucp_ext_tag_recv_nbx.3 \
	ucp_ext_transfer_enqueue.3 \
	ucp_ext_transfer_free.3 \
	ucp_ext_transfer_pair.3 \
	ucp_ext_waiter_add_event.3 \
	ucp_ext_waiter_arm.3 \
	ucp_ext_waiter_destroy.3 \
	ucp_ext_waiter_get_efd.3 \
	ucp_ext_waiter_query.3 \
	ucp_ext_worker_arm.3 \
	ucp_ext_worker_destroy.3 \
	ucp_ext_worker_flush_nbx.3 \
	ucp_ext_worker_set_am_recv_handler.3 \
	uct_cuda_ipc_rc_closes_resume.3 \
	uct_cuda_ipc_rc_count_copy.3 \
	uct_cuda_ipc_rc_counter_name.3

AM_TESTS_ENVIRONMENT = export NM='$(NM)' PAGES='$(dist_man_MANS)';
dist_check_SCRIPTS   = check_symbols.sh
TESTS                = $(dist_check_SCRIPTS)
